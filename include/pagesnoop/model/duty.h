// When sampling was on, summed from the bursts of a stream or of one interval of it. All zeros is
// a stream that has sampled all the time.
#pragma once

#include "pagesnoop/model/fact.h"

struct duty {
    uint64_t start, bursts;
    uint64_t longest_slot;
    uint64_t time_off; // before `off_since`
    struct optional off_since;
    // Sums of the CPU time that each burst stands for: all, its squares, and the unsampled part.
    double weight, squared_weight, unsampled;
};

void duty_add(struct duty *duty, const struct burst *burst);
// The same state at `time`, with the sums begun anew.
struct duty duty_from(const struct duty *duty, uint64_t time);
// The share of the time up to `end` in which sampling was off.
double duty_share_off(const struct duty *duty, uint64_t end);
// The samples of one burst are far from independent. This is what that adds to the variance of a
// share, beside 1 over the number of samples.
double duty_noise(const struct duty *duty, uint64_t end);
// The CPU time that bursts could not sample, for each unit that they did.
double duty_unsampled_ratio(const struct duty *duty, uint64_t end);
