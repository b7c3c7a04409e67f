#include "pagesnoop/model/publisher.h"

#include <string.h>

enum {
    BATCH_CAPACITY = 2056, // a power of two would put all columns in one cache set
    MOST_WARNINGS = 64
};

void publisher_init(struct publisher *publisher, struct sink *sink)
{
    *publisher = (struct publisher){.sink = sink};
    batch_init(&publisher->batch, sink->columns, BATCH_CAPACITY);
}

void publisher_deinit(struct publisher *publisher)
{
    batch_deinit(&publisher->batch);
    batch_deinit(&publisher->stall_batch);
    error_destroy(TAKE(publisher->error));
    VECTOR_FREE(&publisher->retiring);
    VECTOR_FREE_ALL(&publisher->warnings);
}

void publisher_fail(struct publisher *publisher, struct error *error)
{
    if (publisher->closed)
        error_destroy(error);
    else
        publisher->closed = (publisher->error = error) != NULL;
}

struct error *publisher_take_error(struct publisher *publisher)
{
    return TAKE(publisher->error);
}

static void send_fact(struct publisher *publisher, enum fact_kind kind, const void *fact)
{
    if (!publisher->closed)
        publisher_fail(publisher,
                       error_complete(publisher->sink->fact(publisher->sink, kind, fact)));
}

void publish_fact(struct publisher *publisher, enum fact_kind kind, void *fact)
{
    uint64_t *id = fact;
    if (fact_schema(kind)->role == FACT_WITH_ID && !*id)
        *id = ++publisher->last_id[kind];
    send_fact(publisher, kind, fact);
}

static void deliver(struct publisher *publisher, struct batch *batch,
                    struct error *(*take)(struct sink *sink, const struct batch *batch))
{
    if (batch->count && take && !publisher->closed)
        publisher_fail(publisher, error_complete(take(publisher->sink, batch)));
    batch->count = 0;
}

static void flush(struct publisher *publisher)
{
    deliver(publisher, &publisher->batch, publisher->sink->samples);
    deliver(publisher, &publisher->stall_batch, publisher->sink->stalls);
    size_t waiting = 0;
    VECTOR_FOR_EACH(retirement, &publisher->retiring) {
        if (retirement->after_samples > publisher->samples)
            publisher->retiring.items[waiting++] = *retirement;
        else
            send_fact(publisher, FACT_RETIREMENT, &retirement->what);
    }
    publisher->retiring.count = waiting;
    if (!waiting)
        VECTOR_FREE(&publisher->retiring);
}

void publish_sample(struct publisher *publisher, const struct sample *sample)
{
    bool is_stall = sample_is_stall(sample);
    struct batch *batch = is_stall ? &publisher->stall_batch : &publisher->batch;
    if (!batch->capacity)
        batch_init(batch, publisher->sink->columns, BATCH_CAPACITY);
    publisher->samples++;
    publisher->stalls += is_stall;
    publisher->addressed += !is_stall && sample->cause == CAUSE_NONE;
    batch_append(batch, sample);
    if (batch->count == batch->capacity)
        flush(publisher);
}

void publish_warning_once(struct publisher *publisher, struct warning warning)
{
    if (publisher->warnings.count == MOST_WARNINGS)
        return;
    VECTOR_FOR_EACH(sent, &publisher->warnings)
        if (!strcmp(*sent, warning.text))
            return;
    publish_fact(publisher, FACT_WARNING, &warning);
    VECTOR_PUSH(&publisher->warnings, xstrdup(warning.text));
}

void publish_warning(struct publisher *publisher, const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    publish_warning_once(publisher, (struct warning){.text = text});
}

void publish_retirement(struct publisher *publisher, enum fact_kind kind, uint64_t id)
{
    if (id && publisher->sink->retirements)
        VECTOR_PUSH(&publisher->retiring,
                    (struct due_retirement){{kind, id}, publisher->samples + publisher->held_back});
}

void publish_advance(struct publisher *publisher, uint64_t time)
{
    flush(publisher);
    if (!publisher->closed)
        publisher_fail(publisher, error_complete(sink_advance(publisher->sink, time)));
}
