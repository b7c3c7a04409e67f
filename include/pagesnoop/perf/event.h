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

struct perf_target {
    enum perf_scope scope;
    pid_t tid;     // for SCOPE_TASK; 0 is the calling thread
    int cgroup_fd; // for SCOPE_CGROUP
    int cpu;       // -1 for any, with SCOPE_TASK only
};

// Parts of the ABI that older kernels refuse.
enum perf_feature {
    PERF_FEATURE_LOST_COUNT,     // PERF_FORMAT_LOST
    PERF_FEATURE_CGROUP,         // PERF_SAMPLE_CGROUP and attr.cgroup
    PERF_FEATURE_PAGE_SIZE,      // PERF_SAMPLE_DATA_PAGE_SIZE
    PERF_FEATURE_INHERIT_THREAD, // attr.inherit_thread
    PERF_FEATURE_COUNT,
};

// Found by trial opens on the first call. True where no event opens at all.
bool perf_has(enum perf_feature feature);

// Starts the attr of an event that writes to a ring. All such events are opened disabled, stamp
// with CLOCK_MONOTONIC, report their losses where the kernel can, and give every record
// IDENTIFIER, TID, TIME and CPU, so that they can share rings. Task events inherit. They
// exclude kernel mode, and their samples carry the cgroup where the kernel can tell it.
void perf_attr_init(struct perf_event_attr *attr, enum perf_scope scope);
// An event on one thread that never writes: it only owns a ring, or hangs up at the thread's exit.
void perf_attr_init_idle(struct perf_event_attr *attr);
// The event that reports mappings, names, forks, exits and new cgroups, and takes no samples.
void perf_attr_init_sideband(struct perf_event_attr *attr, enum perf_scope scope);
// Makes any event report the same.
void perf_attr_add_sideband(struct perf_event_attr *attr);

// Returns a close-on-exec descriptor, or -1 with errno set. `group_fd` is -1 for none.
int perf_open(const struct perf_event_attr *attr, const struct perf_target *where, int group_fd);
// Puts a test double in the place of the system call, or with NULL takes it out again.
typedef int perf_open_function(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
                               unsigned long flags);
void perf_replace_open(perf_open_function *replacement);
perf_open_function perf_open_syscall;
// Explains a failed perf_open with its cause and cure: the paranoid level and the capability,
// seccomp, the rate limit. `what` names the event for people.
struct error *perf_open_error(int errnum, const struct perf_event_attr *attr,
                              const struct perf_target *where, const char *what);

struct perf_count {
    uint64_t value;
    uint64_t time_enabled, time_running; // 0 unless the attr's read_format asks
    struct optional lost;
};

bool perf_read(int fd, uint64_t read_format, struct perf_count *count);
