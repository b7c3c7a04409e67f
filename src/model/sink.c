#include "pagesnoop/model/sink.h"

static struct error *pass_samples(struct sink *sink, const struct batch *batch)
{
    struct sink *next = CONTAINER_OF(sink, struct relay, sink)->next;
    return next->samples(next, batch);
}

static struct error *pass_stalls(struct sink *sink, const struct batch *batch)
{
    struct sink *next = CONTAINER_OF(sink, struct relay, sink)->next;
    return next->stalls(next, batch);
}

static struct error *pass_advance(struct sink *sink, uint64_t time)
{
    return sink_advance(CONTAINER_OF(sink, struct relay, sink)->next, time);
}

struct relay relay_to(struct sink *next,
                      struct error *(*fact)(struct sink *sink, enum fact_kind kind,
                                            const void *fact))
{
    struct relay relay = {*next, next};
    relay.sink.fact = fact;
    relay.sink.samples = next->samples ? pass_samples : NULL;
    relay.sink.stalls = next->stalls ? pass_stalls : NULL;
    relay.sink.advance = pass_advance;
    return relay;
}
