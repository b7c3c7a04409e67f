// The producing end of a sink: hands out ids, gathers samples into batches and keeps the first
// error, so that the stages which feed it need no error paths of their own.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/sink.h"

struct due_retirement {
    struct retirement what;
    uint64_t after_samples;
};

struct publisher {
    struct sink *sink;
    struct error *error;
    bool closed; // by an error or by its owner: nothing more is sent
    struct batch batch, stall_batch;
    uint64_t last_id[FACT_KIND_COUNT];
    uint64_t samples, stalls; // the first includes the second
    uint64_t addressed;       // stalls aside
    uint64_t held_back; // samples that have their ids and are yet to come; their holder counts them
    VECTOR(struct due_retirement) retiring;
    VECTOR(char *) warnings;
};

void publisher_init(struct publisher *publisher, struct sink *sink);
void publisher_deinit(struct publisher *publisher);

// Closes the stream for this error, unless it is NULL or the stream is closed already.
void publisher_fail(struct publisher *publisher, struct error *error);
MUST_CHECK struct error *publisher_take_error(struct publisher *publisher);

// Sends a fact. One whose id is 0 is given the next id, in place.
void publish_fact(struct publisher *publisher, enum fact_kind kind, void *fact);
void publish_sample(struct publisher *publisher, const struct sample *sample);
// These send the same text only once.
void publish_warning_once(struct publisher *publisher, struct warning warning);
void publish_warning(struct publisher *publisher, const char *format, ...) PRINTF_LIKE(2, 3);
// Reaches the sink after the samples published or held back so far. Id 0 is ignored.
void publish_retirement(struct publisher *publisher, enum fact_kind kind, uint64_t id);
// Delivers what has been gathered and tells the sink the time.
void publish_advance(struct publisher *publisher, uint64_t time);

static inline bool publisher_wants(const struct publisher *publisher, enum sample_column column)
{
    return publisher->sink->columns & SAMPLE_BIT(column);
}
