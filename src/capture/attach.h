// Finds what a target stands for, and opens its events.
#pragma once

#include "capture/events.h"
#include "pagesnoop/capture/capture.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/pipeline/target_filter.h"

struct attachment {
    enum perf_scope scope;
    char *description;    // for people
    pid_vector processes; // those of a task target, as the attach found them
    struct cgroup_hierarchy hierarchy;
    VECTOR(char *) cgroups; // the outermost of those named, as paths below the mount
    bool lacks_descendants; // some may not be sampled by this user
    bool counts_too_much;   // the counters cover more than the target
};

enum perf_scope target_scope(const struct target *target);
// Whether the command is the target, and not only a timer.
bool target_is_command(const struct target *target);

// Checks that the target exists, before anything is opened or started.
MUST_CHECK struct error *attachment_init(struct attachment *attachment, const struct target *target,
                                         struct target_filter *filter);
// `events` has its plan and rings. `command` is the held command's pid.
MUST_CHECK struct error *attachment_open(struct attachment *attachment, const struct target *target,
                                         pid_t command, struct events *events,
                                         struct target_filter *filter);
void attachment_deinit(struct attachment *attachment);
