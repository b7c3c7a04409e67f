// Keeps a recurring job to a share of the time: after each run it rests in proportion to the CPU
// time that the run took. All zeros is ready.
#pragma once

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/util.h"

struct budget {
    uint64_t finished, cost;
};

static inline bool budget_allows(const struct budget *budget, unsigned one_part_in)
{
    return clock_now() >= budget->finished + budget->cost * one_part_in;
}

static inline uint64_t budget_begin(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static inline void budget_spend(struct budget *budget, uint64_t begun)
{
    *budget = (struct budget){.finished = clock_now(), .cost = budget_begin() - begun};
}
