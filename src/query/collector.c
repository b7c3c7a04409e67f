#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/limits.h"
#include "pagesnoop/query/selection.h"

// Names and stacks stay, since results are made of them at the end.
static struct error *retire(struct collector *collector, const struct retirement *retired)
{
    struct sweep *sweep = &collector->sweep;
    if (!fact_is_transient(retired->kind) || !sweep_retire(sweep, retired))
        return NULL;
    sweep_begin(sweep, &collector->catalog);
    VECTOR_FOR_EACH(view, &collector->views)
        view_sweep(*view, sweep);
    if (collector->selector)
        selector_sweep(collector->selector);
    VECTOR_FOR_EACH(tally, &collector->tallies)
        if ((*tally)->sweep)
            (*tally)->sweep(*tally, sweep);
    sweep_end(sweep);
    return NULL;
}

static bool is_relevant(const struct warning *warning, column_set shown)
{
    return (!warning->is_about_sites || (shown & SAMPLE_BIT(SAMPLE_SITE))) &&
           (!warning->is_about_stacks || (shown & SAMPLE_BIT(SAMPLE_STACK)));
}

static struct error *take_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    if (kind == FACT_RETIREMENT)
        return retire(collector, fact);
    if (kind == FACT_WARNING && !is_relevant(fact, sink->columns & ~collector->unshown_columns))
        return NULL;
    catalog_add(&collector->catalog, kind, fact);
    TRY(limit_check(catalog_size(&collector->catalog), MOST_DESCRIPTIONS,
                    "mappings, tasks and names held at one time",
                    "ask for fewer rows with --limit, and read it from a file and not a pipe"));
    VECTOR_FOR_EACH(tally, &collector->tallies)
        if ((*tally)->fact)
            (*tally)->fact(*tally, kind, fact);
    return NULL;
}

static struct error *take_samples(struct sink *sink, const struct batch *batch)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    VECTOR_FOR_EACH(view, &collector->views) {
        view_add(*view, batch);
        TRY(view_check_limits(*view));
    }
    size_t count = 0;
    const uint32_t *indexes =
        collector->selector ? selector_run(collector->selector, batch, &count) : NULL;
    VECTOR_FOR_EACH(tally, &collector->tallies) {
        if ((*tally)->samples)
            TRY((*tally)->samples(*tally, batch));
        if ((*tally)->selected)
            TRY((*tally)->selected(*tally, batch, indexes, count));
    }
    return NULL;
}

static struct error *take_stalls(struct sink *sink, const struct batch *batch)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    size_t count = 0;
    const uint32_t *indexes = selector_run(collector->selector, batch, &count);
    VECTOR_FOR_EACH(tally, &collector->tallies)
        if ((*tally)->stalls)
            TRY((*tally)->stalls(*tally, batch, indexes, count));
    return NULL;
}

static struct error *advance(struct sink *sink, uint64_t time)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    collector->catalog.duration = max_u64(collector->catalog.duration, time);
    VECTOR_FOR_EACH(tally, &collector->tallies)
        if ((*tally)->advance)
            (*tally)->advance(*tally, time);
    return NULL;
}

void collector_init(struct collector *collector, const struct filter *filter)
{
    *collector = (struct collector){
        .sink = {.fact = take_fact, .samples = take_samples, .advance = advance}, .filter = filter};
}

void collector_deinit(struct collector *collector)
{
    VECTOR_FOR_EACH(view, &collector->views)
        view_destroy(*view);
    VECTOR_FREE(&collector->views);
    VECTOR_FREE(&collector->tallies);
    selector_destroy(collector->selector);
    catalog_deinit(&collector->catalog);
    sweep_deinit(&collector->sweep);
}

struct view *collector_add_view(struct collector *collector, const struct view_spec *spec)
{
    struct view *view = view_create(spec, &collector->catalog);
    VECTOR_PUSH(&collector->views, view);
    collector->sink.columns |= view_columns(spec);
    return view;
}

void collector_add_tally(struct collector *collector, struct tally *tally)
{
    VECTOR_PUSH(&collector->tallies, tally);
    collector->sink.columns |= tally->columns;
    collector->sink.snapshots |= tally->snapshots;
    if (tally->stalls)
        collector->sink.stalls = take_stalls;
    if ((tally->selected || tally->stalls) && !collector->selector) {
        collector->selector = selector_create(collector->filter, &collector->catalog);
        collector->sink.columns |= filter_columns(collector->filter);
    }
}
