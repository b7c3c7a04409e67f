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

static inline uint64_t clock_cpu_time(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

// The live path reads the time only from the clock that it is handed, so a test can replay it.
struct clock {
    uint64_t (*now)(void);
    uint64_t (*cpu_time)(void); // of the calling thread
};

static const struct clock system_clock = {clock_now, clock_cpu_time};
