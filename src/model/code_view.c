#include "pagesnoop/model/code_view.h"

#include <stdlib.h>

#include "pagesnoop/base/alloc.h"

#define CODE_COLUMNS                                                                     \
    (SAMPLE_BIT(SAMPLE_MODE) | SAMPLE_BIT(SAMPLE_IP) | SAMPLE_BIT(SAMPLE_CODE_MAPPING) | \
     SAMPLE_BIT(SAMPLE_CODE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_CODE_PAGE_KIND))
// Those that say nothing of the data.
#define KEPT_COLUMNS                                                                  \
    (SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) | \
     SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_CGROUP) | SAMPLE_BIT(SAMPLE_CPU) | \
     SAMPLE_BIT(SAMPLE_SITE) | SAMPLE_BIT(SAMPLE_STACK) | CODE_COLUMNS)

struct code_view {
    struct relay relay;
    struct batch batch;
    bool has_samples, has_sizes;
};

static struct code_view *unwrap(struct sink *sink)
{
    return CONTAINER_OF(sink, struct code_view, relay.sink);
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    const struct code_view *view = unwrap(sink);
    struct sink *next = view->relay.next;
    if (kind == FACT_HEADER) {
        struct header header = *(const struct header *)fact;
        header.is_of_code = true;
        header.has_origins = false;
        return next->fact(next, kind, &header);
    }
    if (kind == FACT_END && view->has_samples && !view->has_sizes)
        TRY(next->fact(
            next, FACT_WARNING,
            &(struct warning){.text = "it holds no page sizes of code: record again with this "
                                      "release, or give perf record --code-page-size"}));
    return next->fact(next, kind, fact);
}

static struct error *pass_samples(struct sink *sink, const struct batch *batch)
{
    struct code_view *view = unwrap(sink);
    struct sink *next = view->relay.next;
    if (view->batch.capacity < batch->count) {
        batch_deinit(&view->batch);
        batch_init(&view->batch, next->columns, batch->count);
    }
    view->batch.count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct sample sample = {0};
        for (column_set rest = sink->columns; rest; rest &= rest - 1)
            sample.values[__builtin_ctzll(rest)] = batch->columns[__builtin_ctzll(rest)][i];
        if (sample.mode == MODE_KERNEL || address_is_kernel(sample.ip))
            continue;
        sample.address = sample.ip;
        sample.accuracy = sample.ip ? ACCURACY_EXACT : ACCURACY_NONE;
        sample.cause = sample.ip ? CAUSE_NONE : CAUSE_UNREPORTED;
        sample.mapping = sample.code_mapping;
        sample.page_shift = sample.code_page_shift;
        sample.page_kind = sample.code_page_kind;
        view->has_samples = true;
        view->has_sizes |= sample.page_shift != 0;
        batch_append(&view->batch, &sample);
    }
    return view->batch.count ? next->samples(next, &view->batch) : NULL;
}

struct sink *code_view_create(struct sink *next)
{
    struct code_view *view = xcalloc(1, sizeof(*view));
    view->relay = relay_to(next, pass_fact);
    view->relay.sink.columns = (next->columns & KEPT_COLUMNS) | CODE_COLUMNS;
    view->relay.sink.samples = pass_samples;
    view->relay.sink.stalls = NULL; // they are about the data
    return &view->relay.sink;
}

void code_view_destroy(struct sink *sink)
{
    if (!sink)
        return;
    batch_deinit(&unwrap(sink)->batch);
    free(unwrap(sink));
}
