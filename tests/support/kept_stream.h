// A stream held in memory: a sink that keeps all that it is given, and can play it to another.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sink.h"

#define AUTO_KEPT_STREAM AUTO(kept_stream_deinit)

struct kept_fact {
    enum fact_kind kind;
    void *fact;
    size_t samples_before;
};

struct kept_stream {
    struct sink sink;
    struct catalog catalog;
    VECTOR(struct kept_fact) facts;
    VECTOR(struct sample) samples;
};

void kept_stream_init(struct kept_stream *stream);
void kept_stream_deinit(struct kept_stream *stream);
void kept_stream_add(struct kept_stream *stream, enum fact_kind kind, const void *fact);
// Advances the sink to the time of each batch's last sample.
MUST_CHECK struct error *kept_stream_play(const struct kept_stream *stream, size_t batch_size,
                                          struct sink *sink);
// The recording that the writer makes of the stream.
struct buffer kept_stream_record(const struct kept_stream *stream, size_t batch_size);

// The same numbers from the same state, on any machine.
uint64_t seeded_next(uint64_t *state);
uint64_t seeded_below(uint64_t *state, uint64_t limit);

// Adds an x86-64 header, with 4K pages and 2M PMDs.
void kept_stream_start(struct kept_stream *stream);
// Adds a whole stream of made-up but consistent facts and samples: several processes, private,
// shared and kernel mappings, names that repeat, and a little of everything unknown.
void kept_stream_invent(struct kept_stream *stream, uint64_t seed, size_t sample_count);
