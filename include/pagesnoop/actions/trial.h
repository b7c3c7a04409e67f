// The two kinds of trial.
#pragma once

#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/trial/result.h"

struct trial_options {
    struct session_options session;
    struct change_limits limits;
    const char *progress;
    uint64_t runs;
    bool keep, split;
};

// Gives a rate that yields enough samples in a short time, unless the user has chosen one.
static inline void sample_densely(struct sampling_options *sampling)
{
    if (!sampling->frequency && !sampling->period)
        sampling->frequency = 3999;
}

// The advisor gets the first samples. The result has no variant if its advice has nothing to try.
MUST_CHECK struct error *trial_of_process(const struct trial_options *options,
                                          struct advisor *advisor, struct trial_result *result);
MUST_CHECK struct error *trial_of_command(const struct trial_options *options,
                                          struct advisor *advisor, struct trial_result *result);
