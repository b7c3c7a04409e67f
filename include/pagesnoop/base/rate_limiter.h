// Keeps a recurring job to a share of the time: each run must be paid for with a rest. All zeros is
// ready, and has its savings.
#pragma once

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/util.h"

struct rate_limiter {
    uint64_t ready_at;
};

static inline bool rate_limiter_allows(const struct rate_limiter *limiter, uint64_t now)
{
    return now >= limiter->ready_at;
}

// Time in which the job did not run counts as rest, up to `savings`.
static inline void rate_limiter_charge(struct rate_limiter *limiter, uint64_t now, uint64_t rest,
                                       uint64_t savings)
{
    limiter->ready_at = max_u64(limiter->ready_at, now - min_u64(now, savings)) + rest;
}

// For a job that may take one part in so many of the time, and began at this CPU time.
static inline void rate_limiter_charge_cpu(struct rate_limiter *limiter, const struct clock *clock,
                                           uint64_t begun, unsigned one_part_in)
{
    rate_limiter_charge(limiter, clock->now(), (clock->cpu_time() - begun) * one_part_in, 0);
}
