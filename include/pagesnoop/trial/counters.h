// The CPU time and the work of some processes, and of all that they start later. The time is read
// from the scheduler's accounts, since even an idle perf event slows a thread that switches often.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/host/family.h"
#include "pagesnoop/perf/event.h"

// All zeros can be deinitialised.
struct counters {
    struct family family;
    struct map accounts; // by pid, as last read
    double departed[2];  // the CPU and user seconds of those that no member waited for
    VECTOR(int) events;  // descriptors
    size_t core_kinds;   // if the events count instructions: how many each thread has
    double call_seconds; // if they count calls: what one costs the target
};

struct counts {
    double cpu_seconds, user_seconds, work;
};

void counters_init(struct counters *counters, const pid_vector *pids, bool with_children);
void counters_deinit(struct counters *counters);
// Makes instructions the work. False if the CPU does not count them.
bool counters_add_instructions(struct counters *counters);
// Adds the event to the work, for each thread of the process.
MUST_CHECK struct error *counters_add_event(struct counters *counters, pid_t pid,
                                            const struct perf_event_attr *attr, const char *what);
void counters_drop_events(struct counters *counters);
struct counts counters_read(struct counters *counters);
