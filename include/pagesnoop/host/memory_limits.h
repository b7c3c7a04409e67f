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

// The bytes that are left below the tightest limit, the machine's included, less a reserve. They
// are negative within the reserve. Inactive page cache counts as free.
struct headroom {
    int64_t now;
    int64_t at_peak; // as a cgroup recorded it, and at least `swing` above the present
    bool is_partial; // the cgroup is out of sight, as from another container, and may have a limit
};

struct headroom headroom_find(const struct mounts *mounts, const char *membership, uint64_t swing);

// How long some task has waited for memory: in the cgroup, or under v1 on the machine. Zeros where
// the kernel does not measure it.
struct memory_stalls {
    uint64_t time;
    double recent_share; // of the last 10 s
    bool are_anyones;    // they are the machine's, and it has free memory to spare
};

struct memory_stalls memory_stalls_find(const struct mounts *mounts, const char *membership);
