// One column of a chunk of samples, to bytes and back.
#pragma once

#include "store/packing.h"

// Appends the column's body, or nothing if every value is 0. `count` is not 0.
void column_encode(const uint64_t *values, size_t count, bool as_deltas, struct packer *packer,
                   struct buffer *out);

// Yields a column's values a run at a time, so that they stay in the cache.
struct column_decoder {
    enum column_coding coding;
    uint64_t base; // for deltas, the value before the next
    unsigned shift;
    unsigned width, next_bit; // of CODING_BITS
    struct cursor numbers;
    struct buffer storage;
};

void column_decoder_deinit(struct column_decoder *decoder);
// Makes it a column that the chunk lacks: all 0.
void column_decoder_clear(struct column_decoder *decoder);
// The body must outlive the decoding.
MUST_CHECK struct error *column_decoder_open(struct column_decoder *decoder, struct cursor body,
                                             size_t count);
// Over all calls, `count` must not exceed that of the chunk. Returns false if the column has too
// few values.
MUST_CHECK bool column_decode(struct column_decoder *decoder, uint64_t *values, size_t count);
