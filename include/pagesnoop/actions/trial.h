// The two kinds of trial.
#pragma once

#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/trial/result.h"
#include "pagesnoop/trial/variants.h"

struct trial_options {
    struct session_options session; // its duration is the trial's
    bool has_duration;              // the user gave one

    // Of a running process:
    struct change_limits limits;
    const char *progress, *count;
    bool keep, split;

    // Of a command or a server:
    uint64_t runs; // 0 to run until the answer is known
    launch_variants variants;
    const char *load, *ready, *rate, *latency;
    bool reserve;
};

enum {
    DENSE_FREQUENCY = 3999
};

// Gives a rate that yields enough samples in a short time, unless the user has chosen one.
static inline void sample_densely(struct sampling_options *sampling)
{
    if (!sampling->frequency && !sampling->period)
        sampling->frequency = DENSE_FREQUENCY;
}

// The advisor gets the first samples. The result has no variant if its advice has nothing to try.
MUST_CHECK struct error *trial_of_process(const struct trial_options *options,
                                          struct advisor *advisor, struct trial_result *result);
// If the command cannot be run, `command_errno` says why.
MUST_CHECK struct error *trial_by_restart(const struct trial_options *options,
                                          struct trial_result *result, int *command_errno);
