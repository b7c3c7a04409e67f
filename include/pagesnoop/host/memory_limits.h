// What a process's cgroups allow it, under cgroup v1 or v2.
#pragma once

#include "pagesnoop/host/mounts.h"

// As in struct process_snapshot.
struct memory_limits {
    char *cgroup; // or NULL
    struct optional limit, used;
    struct optional hugetlb_limit;
};

// `mounts` are our own, and `membership` is the text of /proc/PID/cgroup.
void memory_limits_find(const struct mounts *mounts, const char *membership, uint64_t huge_size,
                        struct memory_limits *limits);
void memory_limits_read(const struct mounts *mounts, pid_t tid, struct memory_limits *limits);
void memory_limits_deinit(struct memory_limits *limits);
