// CPU time as the scheduler accounts it, which is what tells user from system time.
#pragma once

#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/host/cgroups.h"

struct cpu_time {
    bool known;
    uint64_t user, system; // nanoseconds
    uint64_t faults;       // of tasks only
};

// Of one thread, or with tid 0 of a process, with or without the children that it has waited for.
struct cpu_time cpu_time_of_task(pid_t pid, pid_t tid, bool children, pid_t *parent);
// Of a cgroup and those below it; known on v2 only.
struct cpu_time cpu_time_of_cgroup(const struct cgroup_hierarchy *hierarchy, const char *path);
// Of these CPUs, or with an empty list of all, without their idle time.
struct cpu_time cpu_time_of_cpus(const struct cpu_list *cpus);
