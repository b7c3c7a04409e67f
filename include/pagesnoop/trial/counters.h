// The CPU time and the instructions of some processes, and of all that they start later.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/host/tasks.h"

// All zeros can be deinitialised.
struct counters {
    VECTOR(int) clocks, instructions; // descriptors; no instructions without a PMU
};

struct counts {
    double cpu_seconds, instructions;
};

MUST_CHECK struct error *counters_init(struct counters *counters, const pid_vector *pids,
                                       bool with_instructions);
void counters_deinit(struct counters *counters);
struct counts counters_read(const struct counters *counters);
