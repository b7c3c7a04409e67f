#include "pagesnoop/model/sink.h"

static struct error *pass_samples(struct sink *sink, const struct batch *batch)
{
    struct sink *next = CONTAINER_OF(sink, struct relay, sink)->next;
    return next->samples(next, batch);
}

static struct error *pass_advance(struct sink *sink, uint64_t time)
{
    return sink_advance(CONTAINER_OF(sink, struct relay, sink)->next, time);
}

static void pass_retirement(struct sink *sink, enum fact_kind kind, uint64_t id)
{
    struct sink *next = CONTAINER_OF(sink, struct relay, sink)->next;
    next->retire(next, kind, id);
}

struct relay relay_to(struct sink *next,
                      struct error *(*fact)(struct sink *sink, enum fact_kind kind,
                                            const void *fact))
{
    return (struct relay){.sink = {.columns = next->columns,
                                   .snapshots = next->snapshots,
                                   .all_lines = next->all_lines,
                                   .fact = fact,
                                   .samples = pass_samples,
                                   .advance = pass_advance,
                                   .retire = next->retire ? pass_retirement : NULL},
                          .next = next};
}
