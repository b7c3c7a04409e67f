#include "pagesnoop/query/intervals.h"

#include "pagesnoop/base/clock.h"

#include <math.h>

struct interval_cutter {
    struct sink sink;
    struct interval_options options;
    struct interval_consumer *consumer;
    struct catalog catalog;
    struct sweep sweep;
    uint64_t draws; // counts up; its hash is the random number that thins samples

    struct summary_builder whole; // counts all the intervals' samples
    double unsampled_ratio;       // as of the latest totals

    VECTOR(struct burst) bursts; // that no interval has taken: they come ahead of their samples

    // The interval being gathered:
    struct interval *current;
    struct view *view;
    struct duty duty;
    uint64_t lost_before, throttled_before;
    bool has_news; // samples or losses
};

void interval_destroy(struct interval *interval)
{
    if (!interval)
        return;
    view_result_deinit(&interval->result);
    catalog_deinit(&interval->catalog);
    batch_deinit(&interval->samples);
    free(interval->rendering);
    free(interval);
}

static void begin_interval(struct interval_cutter *cutter, uint64_t start)
{
    cutter->current = xmalloc(sizeof(*cutter->current));
    *cutter->current = (struct interval){.start = start,
                                         .end = start + cutter->options.length,
                                         .samples.present = cutter->options.kept_columns,
                                         .thinning = 1};
    cutter->view = view_create(&cutter->options.spec, &cutter->catalog);
    cutter->duty = duty_from(&cutter->duty, start);
    cutter->has_news = false;
    cutter->lost_before = cutter->catalog.lost;
    cutter->throttled_before = cutter->catalog.throttled;
}

static void copy_catalog(struct catalog *copy, const struct catalog *catalog, bool with_ids)
{
    catalog_add(copy, FACT_HEADER, catalog->header);
    for (size_t i = 0; i < catalog->warnings.count; i++)
        catalog_add(copy, FACT_WARNING, catalog->warnings.items[i]);
    if (with_ids)
        catalog_add_all(copy, catalog);
    for (uint64_t id = 1; !with_ids && catalog_event(catalog, id); id++)
        catalog_add(copy, FACT_EVENT, catalog_event(catalog, id));
    copy->totals = catalog->totals;
    copy->lost = catalog->lost;
    copy->dropped = catalog->dropped;
    copy->duty = catalog->duty;
    copy->throttled = catalog->throttled;
    copy->complete = true;
}

static void take_bursts(struct interval_cutter *cutter, uint64_t end)
{
    size_t kept = 0;
    VECTOR_FOR_EACH(burst, &cutter->bursts) {
        if (burst->time < end)
            duty_add(&cutter->duty, burst);
        else
            cutter->bursts.items[kept++] = *burst;
    }
    cutter->bursts.count = kept;
}

// Hands the current interval over and begins the next.
static void end_interval(struct interval_cutter *cutter)
{
    struct interval *interval = cutter->current;
    view_finish(cutter->view, &interval->result);
    view_destroy(cutter->view);
    copy_catalog(&interval->catalog, &cutter->catalog, cutter->options.kept_columns);

    struct summary *summary = &interval->result.summary;
    summary->duration = interval->catalog.duration = interval->end - interval->start;
    summary->lost = cutter->catalog.lost - cutter->lost_before;
    summary->throttled = cutter->catalog.throttled - cutter->throttled_before;
    summary->complete = true;
    take_bursts(cutter, interval->end);
    summary_set_duty(summary, &cutter->duty, interval->end);
    summary->totals = (struct totals){0}; // they are not read at the interval's ends
    summary->unsampled_time = (struct optional){0};
    interval->unsampled_ratio =
        fmax(cutter->unsampled_ratio, (double)summary->lost / (double)max_u64(summary->samples, 1));
    summary_set_unsampled(summary, interval->unsampled_ratio);

    if (cutter->options.aggregator)
        interval->rendering =
            cutter->options.aggregator->render(cutter->options.aggregator, interval);
    sweep_begin(&cutter->sweep, &cutter->catalog);
    sweep_end(&cutter->sweep);
    begin_interval(cutter, interval->end);
    cutter->consumer->take(cutter->consumer, interval);
}

static void reach(struct interval_cutter *cutter, uint64_t time)
{
    while (cutter->catalog.header && time >= cutter->current->end) {
        if (cutter->consumer->has_room(cutter->consumer))
            end_interval(cutter);
        else
            cutter->current->end += cutter->options.length;
    }
}

static void copy_sample(struct batch *to, const struct batch *from, size_t index)
{
    for (column_set rest = to->present; rest; rest &= rest - 1) {
        int column = __builtin_ctzll(rest);
        to->columns[column][to->count] = from->columns[column][index];
    }
    to->count++;
}

// At random, since a fixed stride could keep step with the CPUs or with a loop of the target.
static bool draw_one_in(struct interval_cutter *cutter, uint64_t count)
{
    return count == 1 || hash_u64(++cutter->draws) % count == 0;
}

static void make_room(struct interval_cutter *cutter)
{
    struct batch *kept = &cutter->current->samples;
    if (kept->capacity < cutter->options.most_kept) {
        kept->capacity = min_u64(max_u64(kept->capacity * 2, 1024), cutter->options.most_kept);
        for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
            if (kept->present & SAMPLE_BIT(column))
                kept->columns[column] =
                    xreallocarray(kept->columns[column], kept->capacity, sizeof(uint64_t));
        return;
    }
    cutter->current->thinning *= 2;
    kept->count = 0;
    for (size_t i = 0; i < kept->capacity; i++)
        if (draw_one_in(cutter, 2))
            copy_sample(kept, kept, i);
}

static void add_part(struct interval_cutter *cutter, const struct batch *batch, size_t from,
                     size_t to)
{
    struct batch part = {.count = to - from, .capacity = to - from, .present = batch->present};
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        if (batch->columns[column])
            part.columns[column] = batch->columns[column] + from;
    view_add(cutter->view, &part);
    summary_builder_count(&cutter->whole, &cutter->catalog, &part);
    if (cutter->options.aggregator)
        cutter->options.aggregator->add(cutter->options.aggregator, &cutter->catalog, &part);
    cutter->has_news = true;

    struct batch *kept = &cutter->current->samples;
    for (size_t i = 0; kept->present && i < part.count; i++) {
        while (kept->count == kept->capacity)
            make_room(cutter);
        if (draw_one_in(cutter, cutter->current->thinning))
            copy_sample(kept, &part, i);
    }
}

// A sample that comes after its interval has ended counts in the next.
static struct error *on_samples(struct sink *sink, const struct batch *batch)
{
    struct interval_cutter *cutter = CONTAINER_OF(sink, struct interval_cutter, sink);
    const uint64_t *times = batch->columns[SAMPLE_TIME];
    for (size_t from = 0, to = 0; from < batch->count; from = to) {
        reach(cutter, times[from] * MICROSECOND);
        while (to < batch->count && times[to] * MICROSECOND < cutter->current->end)
            to++;
        add_part(cutter, batch, from, to);
    }
    return NULL;
}

// What is left over is worth showing if anything happened in it, or if it is all that there is.
static void end_stream(struct interval_cutter *cutter, uint64_t time)
{
    reach(cutter, time);
    if (!cutter->has_news && cutter->current->start)
        return;
    cutter->current->end = max_u64(time, cutter->current->start);
    end_interval(cutter);
}

static struct error *on_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct interval_cutter *cutter = CONTAINER_OF(sink, struct interval_cutter, sink);
    if (kind == FACT_RETIREMENT)
        sweep_retire(&cutter->sweep, fact);
    else
        catalog_add(&cutter->catalog, kind, fact);
    cutter->has_news |= kind == FACT_LOSS;
    const struct summary *whole = &cutter->whole.counts;
    if (kind == FACT_TOTALS)
        cutter->unsampled_ratio =
            evidence_unsampled_ratio(&cutter->catalog, whole->samples, whole->sampled_time);
    if (kind == FACT_BURST)
        VECTOR_PUSH(&cutter->bursts, *(const struct burst *)fact);
    if (kind == FACT_END)
        end_stream(cutter, ((const struct end *)fact)->time);
    return NULL;
}

static struct error *on_advance(struct sink *sink, uint64_t time)
{
    reach(CONTAINER_OF(sink, struct interval_cutter, sink), time);
    return NULL;
}

struct interval_cutter *interval_cutter_create(const struct interval_options *options,
                                               struct interval_consumer *consumer)
{
    struct interval_cutter *cutter = xmalloc(sizeof(*cutter));
    column_set columns = SAMPLE_BIT(SAMPLE_TIME) | view_columns(&options->spec) |
                         options->kept_columns |
                         (options->aggregator ? options->aggregator->columns : 0);
    *cutter = (struct interval_cutter){.sink = {.columns = columns,
                                                .retirements = true,
                                                .is_live_view = true,
                                                .fact = on_fact,
                                                .samples = on_samples,
                                                .advance = on_advance},
                                       .options = *options,
                                       .consumer = consumer};
    begin_interval(cutter, 0);
    return cutter;
}

void interval_cutter_destroy(struct interval_cutter *cutter)
{
    if (!cutter)
        return;
    view_destroy(cutter->view);
    interval_destroy(cutter->current);
    sweep_deinit(&cutter->sweep);
    VECTOR_FREE(&cutter->bursts);
    catalog_deinit(&cutter->catalog);
    free(cutter);
}

struct sink *interval_cutter_sink(struct interval_cutter *cutter)
{
    return &cutter->sink;
}
