#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/limits.h"

// Names and stacks stay, since results are made of them at the end.
static struct error *retire(struct collector *collector, const struct retirement *retired)
{
    struct sweep *sweep = &collector->sweep;
    if (!fact_is_transient(retired->kind) || !sweep_retire(sweep, retired))
        return NULL;
    sweep_begin(sweep, &collector->catalog);
    VECTOR_FOR_EACH(view, &collector->views)
        view_sweep(*view, sweep);
    VECTOR_FOR_EACH(sweeper, &collector->sweepers)
        sweeper->sweep(sweeper->sink, sweep);
    sweep_end(sweep);
    return NULL;
}

static struct error *take_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    if (kind == FACT_RETIREMENT)
        return retire(collector, fact);
    if (kind == FACT_WARNING && ((const struct warning *)fact)->is_about_sites &&
        !(sink->columns & ~collector->unshown_columns & SAMPLE_BIT(SAMPLE_SITE)))
        return NULL;
    catalog_add(&collector->catalog, kind, fact);
    TRY(limit_check(collector->catalog.described.count, MOST_DESCRIPTIONS,
                    "mappings, tasks and names held at one time",
                    "ask for fewer rows with --limit, and read it from a file and not a pipe"));
    VECTOR_FOR_EACH(next, &collector->chained)
        if ((*next)->fact)
            TRY((*next)->fact(*next, kind, fact));
    return NULL;
}

static struct error *take_samples(struct sink *sink, const struct batch *batch)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    VECTOR_FOR_EACH(view, &collector->views) {
        view_add(*view, batch);
        TRY(view_check_limits(*view));
    }
    VECTOR_FOR_EACH(next, &collector->chained)
        TRY((*next)->samples(*next, batch));
    return NULL;
}

static struct error *advance(struct sink *sink, uint64_t time)
{
    struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
    collector->catalog.duration = max_u64(collector->catalog.duration, time);
    VECTOR_FOR_EACH(next, &collector->chained)
        TRY(sink_advance(*next, time));
    return NULL;
}

void collector_init(struct collector *collector)
{
    *collector = (struct collector){
        .sink = {.fact = take_fact, .samples = take_samples, .advance = advance}};
}

void collector_deinit(struct collector *collector)
{
    VECTOR_FOR_EACH(view, &collector->views)
        view_destroy(*view);
    VECTOR_FREE(&collector->views);
    VECTOR_FREE(&collector->chained);
    catalog_deinit(&collector->catalog);
    sweep_deinit(&collector->sweep);
    VECTOR_FREE(&collector->sweepers);
}

struct view *collector_add_view(struct collector *collector, const struct view_spec *spec)
{
    struct view *view = view_create(spec, &collector->catalog);
    VECTOR_PUSH(&collector->views, view);
    collector->sink.columns |= view_columns(spec);
    return view;
}

void collector_chain(struct collector *collector, struct sink *next)
{
    VECTOR_PUSH(&collector->chained, next);
    collector->sink.columns |= next->columns;
    collector->sink.snapshots |= next->snapshots;
}

void collector_add_sweeper(struct collector *collector, struct sweeper sweeper)
{
    VECTOR_PUSH(&collector->sweepers, sweeper);
}
