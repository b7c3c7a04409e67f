// Opening and reading perf events.
#pragma once

#include "pagesnoop/base/error.h"

#include <linux/perf_event.h>
#include <sys/types.h>

// What an event follows.
enum perf_scope {
    SCOPE_TASK,
    SCOPE_CPU,
    SCOPE_CGROUP
};

struct perf_place {
    enum perf_scope scope;
    pid_t tid;     // for SCOPE_TASK; 0 is the calling thread
    int cgroup_fd; // for SCOPE_CGROUP
    int cpu;       // -1 for any, with SCOPE_TASK only
};

// Starts the attr of an event that writes to a ring. All such events are opened disabled, stamp
// with CLOCK_MONOTONIC, report their losses where the kernel can, and give every record
// IDENTIFIER, TID, TIME and CPU, so that they can share rings. Task events inherit.
void perf_attr_init(struct perf_event_attr *attr, enum perf_scope scope);
// The event that reports mappings, names, forks, exits and new cgroups, and takes no samples.
void perf_attr_init_sideband(struct perf_event_attr *attr, enum perf_scope scope);

// Returns a close-on-exec descriptor, or -1 with errno set. `group_fd` is -1 for none.
int perf_open(const struct perf_event_attr *attr, const struct perf_place *place, int group_fd);
// Explains a failed perf_open with its cause and cure: the paranoid level and the capability,
// seccomp, the rate limit. `what` names the event for people.
struct error *perf_open_error(int errnum, const struct perf_event_attr *attr,
                              const struct perf_place *place, const char *what);

struct perf_count {
    uint64_t value;
    uint64_t time_enabled, time_running; // 0 unless the attr's read_format asks
    struct optional lost;
};

bool perf_read(int fd, const struct perf_event_attr *attr, struct perf_count *count);
