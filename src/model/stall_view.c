#include "pagesnoop/model/stall_view.h"

#include "pagesnoop/base/vector.h"

enum {
    STALL_EVENT = 1
};

struct stall_view {
    struct relay relay;
    VECTOR(uint64_t) events; // the column that stalls lack
};

static struct stall_view *unwrap(struct sink *sink)
{
    return CONTAINER_OF(sink, struct stall_view, relay.sink);
}

static struct error *pass_header(struct sink *next, struct header header)
{
    if (!header.has_stalls)
        return error_hint(error_new("no page faults were timed in this recording"),
                          "make one with 'pagesnoop record --stalls'");
    header.is_of_stalls = true;
    header.source = "stalls";
    header.calibration = "";
    TRY(next->fact(next, FACT_HEADER, &header));
    return next->fact(next, FACT_EVENT,
                      &(struct event){.id = STALL_EVENT,
                                      .name = "stalls",
                                      .meaning = MEANING_FAULT,
                                      .period_unit = "ns",
                                      .kernel = header.has_kernel_stalls});
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct sink *next = unwrap(sink)->relay.next;
    if (kind == FACT_HEADER)
        return pass_header(next, *(const struct header *)fact);
    if (kind == FACT_TOTALS) { // without what they say of the sampling events
        const struct totals *all = fact;
        return next->fact(next, kind,
                          &(struct totals){all->time, all->cpu_time, all->user_time,
                                           all->system_time, all->faults, all->dtlb_misses,
                                           .was_cut_off = all->was_cut_off});
    }
    if (kind == FACT_LOSS) {
        const struct loss *all = fact;
        return next->fact(next, kind,
                          &(struct loss){.time = all->time,
                                         .lost = all->lost - min_u64(all->dropped, all->lost),
                                         .untimed = all->untimed});
    }
    return kind == FACT_EVENT || kind == FACT_BURST ? NULL : next->fact(next, kind, fact);
}

static struct error *pass_stalls(struct sink *sink, const struct batch *stalls)
{
    struct stall_view *view = unwrap(sink);
    while (view->events.count < stalls->count)
        VECTOR_PUSH(&view->events, STALL_EVENT);
    struct batch samples = *stalls;
    if (samples.columns[SAMPLE_EVENT])
        samples.columns[SAMPLE_EVENT] = view->events.items;
    return view->relay.next->samples(view->relay.next, &samples);
}

struct sink *stall_view_create(struct sink *next)
{
    struct stall_view *view = xcalloc(1, sizeof(*view));
    view->relay = relay_to(next, pass_fact);
    view->relay.sink.samples = NULL;
    view->relay.sink.stalls = pass_stalls;
    return &view->relay.sink;
}

void stall_view_destroy(struct sink *sink)
{
    if (!sink)
        return;
    VECTOR_FREE(&unwrap(sink)->events);
    free(unwrap(sink));
}
