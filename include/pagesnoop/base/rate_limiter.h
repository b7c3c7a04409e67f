// Keeps a recurring job to a share of the time: after each run it rests in proportion to the CPU
// time that the run took. All zeros is ready.
#pragma once

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/util.h"

struct rate_limiter {
    uint64_t finished, cost;
};

static inline bool rate_limiter_allows(const struct rate_limiter *limiter, unsigned one_part_in)
{
    return clock_now() >= limiter->finished + limiter->cost * one_part_in;
}

static inline uint64_t rate_limiter_begin(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static inline void rate_limiter_charge(struct rate_limiter *limiter, uint64_t begun)
{
    *limiter = (struct rate_limiter){.finished = clock_now(), .cost = rate_limiter_begin() - begun};
}
