// Decides which records belong to the target, where the kernel sends more than that. All zeros
// accepts everything but our own samples and the idle task's.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/perf/record.h"

#include <sys/types.h>

struct target_filter {
    pid_t self;
    bool met_outsiders; // user-mode samples came from outside our PID namespace
    // Where events cover more than the target: the threads that count.
    bool by_thread, follow_threads, follow_forks;
    struct map members, first_processes;
    // Or the cgroups that count, by their paths.
    VECTOR(char *) cgroups;
    bool by_cgroup, below_cgroups;

    // A thread born during the attach may have inherited events and been given its own as well.
    // Its own are complete, so they alone count, for it and for what it creates. A "root" is one
    // thread's set of events, by its index.
    struct map root_of_event, root_of_thread;
    struct map doubled_roots; // those that turned out to have inherited
};

void target_filter_deinit(struct target_filter *filter);
// To be called for every record, in time order. Cgroups are judged apart, once the path is known.
bool target_filter_accepts(struct target_filter *filter, const struct perf_record *record);
bool target_filter_accepts_cgroup(const struct target_filter *filter, const char *path);
