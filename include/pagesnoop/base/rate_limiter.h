// Keeps a recurring job to a share of the time: after each run it must rest in proportion to what
// the run cost. All zeros is ready.
#pragma once

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/util.h"

struct rate_limiter {
    uint64_t since, cost;
};

static inline bool rate_limiter_allows(const struct rate_limiter *limiter, unsigned one_part_in)
{
    return clock_now() >= limiter->since + limiter->cost * one_part_in;
}

static inline uint64_t rate_limiter_begin(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

// The cost is the CPU time since rate_limiter_begin.
static inline void rate_limiter_charge(struct rate_limiter *limiter, uint64_t begun)
{
    *limiter = (struct rate_limiter){.since = clock_now(), .cost = rate_limiter_begin() - begun};
}

// For a job that may save up its share, for as long as `savings`: adds the rest that a run calls
// for. The job is in credit while `since` lies in the past.
static inline void rate_limiter_postpone(struct rate_limiter *limiter, uint64_t now, uint64_t rest,
                                         uint64_t savings)
{
    limiter->since = max_u64(limiter->since, now - min_u64(now, savings)) + rest;
}
