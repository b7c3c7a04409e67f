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
    error_destroy(TAKE(publisher->error));
    VECTOR_FREE(&publisher->retiring);
    VECTOR_FOR_EACH(text, &publisher->warnings)
        free(*text);
    VECTOR_FREE(&publisher->warnings);
}

void publish_fact(struct publisher *publisher, enum fact_kind kind, void *fact)
{
    uint64_t *id = fact;
    if (fact_schema(kind)->has_id && !*id)
        *id = ++publisher->last_id[kind];
    if (!publisher->error)
        publisher->error = publisher->sink->fact(publisher->sink, kind, fact);
}

static void flush(struct publisher *publisher)
{
    struct sink *sink = publisher->sink;
    if (publisher->batch.count && !publisher->error)
        publisher->error = sink->samples(sink, &publisher->batch);
    publisher->batch.count = 0;
    size_t waiting = 0;
    VECTOR_FOR_EACH(retirement, &publisher->retiring) {
        if (retirement->after_samples > publisher->samples)
            publisher->retiring.items[waiting++] = *retirement;
        else if (!publisher->error)
            sink->retire(sink, retirement->what.kind, retirement->what.id);
    }
    publisher->retiring.count = waiting;
    if (!waiting)
        VECTOR_FREE(&publisher->retiring);
}

void publish_sample(struct publisher *publisher, const struct sample *sample)
{
    publisher->samples++;
    publisher->addressed += sample->cause == CAUSE_NONE;
    batch_append(&publisher->batch, sample);
    if (publisher->batch.count == publisher->batch.capacity)
        flush(publisher);
}

void publish_warning(struct publisher *publisher, const char *format, ...)
{
    if (publisher->warnings.count == MOST_WARNINGS)
        return;
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    VECTOR_FOR_EACH(sent, &publisher->warnings)
        if (!strcmp(*sent, text))
            return;
    publish_fact(publisher, FACT_WARNING, &(struct warning){.text = text});
    VECTOR_PUSH(&publisher->warnings, TAKE(text));
}

void publish_retirement(struct publisher *publisher, enum fact_kind kind, uint64_t id)
{
    if (id && publisher->sink->retire)
        VECTOR_PUSH(&publisher->retiring,
                    (struct due_retirement){{kind, id}, publisher->samples + publisher->held_back});
}

void publish_advance(struct publisher *publisher, uint64_t time)
{
    flush(publisher);
    if (!publisher->error && publisher->sink->advance)
        publisher->error = publisher->sink->advance(publisher->sink, time);
}
