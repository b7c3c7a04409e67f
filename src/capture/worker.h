// The thread that takes the drained records through the pipeline to the sink, and adds the facts
// that no record carries: the header, the totals, the snapshots and the end.
#pragma once

#include "capture/cpu_accounts.h"
#include "capture/drain.h"

#include <stdatomic.h>

struct worker {
    // Set these first.
    const struct clock *clock;
    struct sink *sink;
    struct drain *drain;
    struct cpu_accounts *accounts;
    struct target_filter *filter;
    event_ids new_ids; // that the pipeline is yet to learn
    int ended_fd;      // an eventfd, raised after the last call of the sink

    _Atomic uint64_t elapsed, samples, addressed, lost, throttled, dropped, stalls;
    struct error *error; // read it after joining the thread
};

// The thread's function.
void *worker_run(void *worker);
