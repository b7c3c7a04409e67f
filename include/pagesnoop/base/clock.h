// Times and durations are nanoseconds in a uint64_t.
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

// The clock that perf records are stamped with.
static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
