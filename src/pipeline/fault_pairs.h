// Pairs the record of each fault's start with that of its end. A thread is in one fault at a time,
// and one that the kernel retries has a single start and end. One that fails, or that a signal
// interrupts, has no end. All zeros has seen none.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/perf/record.h"

struct fault_pairs {
    struct map threads;   // by tid, each one's latest start
    uint64_t doubt_until; // a ring may have been full before this; the owner sets it
    uint64_t untimed;     // starts and ends without the other; the owner takes them
};

void fault_pairs_deinit(struct fault_pairs *pairs);

// Records come in time order.

void fault_pairs_start(struct fault_pairs *pairs, const struct perf_record *record);
// False if it has no certain start. Otherwise sets the stall's length, address, kind and sizes.
bool fault_pairs_end(struct fault_pairs *pairs, const struct perf_record *record, bool is_major,
                     struct sample *stall);
// For every record that is no sample.
void fault_pairs_note(struct fault_pairs *pairs, const struct perf_record *record);
