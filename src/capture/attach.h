// Finds what a target stands for, and opens its events. It lists the threads, opens their events,
// waits for the forks that are under way, and lists them again. A thread born meanwhile can both
// inherit events and be given its own; the target filter keeps the records of its own set only.
#pragma once

#include "capture/bursts/choice.h"
#include "capture/events.h"
#include "pagesnoop/capture/capture.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/family.h"
#include "pagesnoop/pipeline/target_filter.h"

struct attachment {
    enum perf_scope scope;
    char *description;    // for people
    struct family family; // the processes of a task target
    pid_vector threads;   // theirs, as last listed
    struct cgroup_hierarchy hierarchy;
    VECTOR(char *) cgroups;         // the outermost of those named, as paths below the mount
    _Atomic bool lacks_descendants; // some may not be sampled by this user
    bool counts_too_much;           // the counters cover more than the target
};

enum perf_scope target_scope(const struct target *target);

// Checks that the target exists, before anything is opened or started.
MUST_CHECK struct error *attachment_init(struct attachment *attachment, const struct target *target,
                                         struct target_filter *filter);
// `events` has its plan and rings. `command` is the held command's pid.
MUST_CHECK struct error *attachment_open(struct attachment *attachment, const struct target *target,
                                         pid_t command, struct events *events,
                                         struct target_filter *filter);
// Opens events on a task target once more, after a pause: with `choice` those of a burst. `filter`
// starts as zeros. The error's errnum is ESRCH if none of the threads that it tried is left.
MUST_CHECK struct error *attachment_reopen(struct attachment *attachment,
                                           const struct target *target, struct events *events,
                                           struct target_filter *filter,
                                           struct thread_choice *choice);
void attachment_deinit(struct attachment *attachment);
