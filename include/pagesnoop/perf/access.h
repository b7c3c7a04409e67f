// What this process may do with perf events, and why the kernel refused one.
#pragma once

#include "pagesnoop/perf/event.h"

struct perf_access {
    bool has_perf; // the kernel was built with perf events
    int paranoid;
    uint64_t max_sample_rate; // 0 if unknown
    bool cap_perfmon, cap_sys_admin, cap_ipc_lock;
    bool in_user_namespace; // then the capabilities do not count
    bool seccomp;           // a filter is installed, which need not forbid perf events
};

void perf_access_read(struct perf_access *access);
// Whether capabilities lift paranoid levels 0 to 2.
bool perf_access_privileged(const struct perf_access *access);

// perf_open_error for the given circumstances.
struct error *perf_explain_refusal(const struct perf_access *access, int errnum,
                                   const struct perf_event_attr *attr,
                                   const struct perf_target *where, const char *what);
