// A recording does not say when an id is used for the last time. One reading of it finds that out,
// so that the next can retire ids as live capture does.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sink.h"

// Neighbouring ids retire together, which keeps this small.
struct id_group {
    uint32_t last_chunk; // chunks of samples are counted from 0
    uint32_t number;
};

struct lifetimes {
    struct sink sink; // for the first reading
    uint32_t chunks;
    uint64_t last_id[FACT_KIND_COUNT];
    VECTOR(struct id_group) groups[FACT_KIND_COUNT];
    size_t retired[FACT_KIND_COUNT]; // of the groups, once sorted
};

// `reader` is the sink of the second reading: only what it is given counts as a use.
void lifetimes_init(struct lifetimes *lifetimes, const struct sink *reader);
void lifetimes_deinit(struct lifetimes *lifetimes);

// Between the two readings.
void lifetimes_finish(struct lifetimes *lifetimes);
// Retires the transient ids that nothing names after this many chunks of samples.
MUST_CHECK struct error *lifetimes_retire(struct lifetimes *lifetimes, uint64_t chunks,
                                          struct sink *sink);
