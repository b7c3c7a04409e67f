// The two kinds of trial. Each prints its errors and returns an exit status.
#pragma once

#include "cli/advisor.h"
#include "pagesnoop/trial/result.h"

struct trial_options {
    struct budget_options budget;
    struct capture_options capture;
    struct output_options output;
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

// The result has no variant if the advice has nothing to try.
int trial_of_process(const struct trial_options *options, struct advisor *advisor,
                     struct trial_result *result);
int trial_of_command(const struct trial_options *options, struct trial_result *result);
