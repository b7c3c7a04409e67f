// Finds out which ways into a branch target a thread really takes, where registers cannot tell.
#pragma once

#include "pipeline/probe.h"

// Set `pool`; the rest start as zeros.
struct way_probes {
    struct probe_pool *pool;
    struct map ways;              // by thread and instruction, and by target
    VECTOR(struct way *) watched; // those that have a breakpoint
    uint64_t next_sweep;
};

void way_probes_deinit(struct way_probes *probes);
// Whether the thread of this timer sample has lately gone from the instruction at `from` to the
// sample's ip too rarely to account for any time. It has that checked if the answer is old.
bool way_probes_is_rare(struct way_probes *probes, const struct stream_event *event,
                        const struct decode_request *request, uint64_t from);
// With UINT64_MAX for the stream's time, all breakpoints are cleared.
void way_probes_end_round(struct way_probes *probes, uint64_t time);
