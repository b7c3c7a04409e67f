// The perf events of one capture. They are opened for "roots": a thread, whose events its
// descendants may inherit; a cgroup; or the whole machine.
//
// Mappings, names, forks and exits come from a side-band event on every CPU, also under -C, and on
// every thread of the process, also under -t. An event that can be inherited is never enabled by an
// ioctl, which can miss the copy that a fork is making: a command's events start at its exec, and
// the others count from the moment when they are given their ring.
#pragma once

#include "capture/cpu_watch.h"
#include "capture/rings.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/source/source.h"

enum event_role {
    EVENT_SIDEBAND,
    EVENT_SAMPLING,
    EVENT_FAULT_RECORDS,
    EVENT_LEADER,
    EVENT_LIFELINE,
    EVENT_CPU_TIME,
    EVENT_FAULTS,
    EVENT_DTLB_MISSES,
    EVENT_ROLE_COUNT
};

struct open_event {
    int fd;
    enum event_role role;
    unsigned planned; // the plan's index, for a sampling event
    unsigned root;
    pid_t tid; // of a thread's event
    int cpu;   // of a wide root's event; otherwise -1
    uint64_t opened_at;
    bool is_started, is_taken;
    int ring_fd; // -1 for a counter
    uint64_t id; // for an event that writes to a ring
    uint64_t read_format;
    struct perf_count at_start;
};

// An event whose samples the pipeline must know, and its index in the plan.
struct event_id {
    uint64_t id;
    unsigned planned;
};

typedef VECTOR(struct event_id) event_ids;

// Who inherits a thread's events. The side band always passes to new threads, since their mappings
// are the thread's own.
enum inheritance {
    INHERIT_NONE,
    INHERIT_THREADS,
    INHERIT_ALL
};

// A root whose events cannot be opened for a CPU while that is offline: all but a thread.
struct wide_root {
    struct perf_target where;
    unsigned number, set;
};

struct events {
    // Set these first.
    const struct sampling_plan *plan;
    struct rings *rings;
    struct cpu_list cpus; // where to sample and count; empty for everywhere
    enum inheritance inheritance;
    bool start_on_exec;
    bool is_burst; // they last for moments, and are never read
    bool count_kernel;
    bool lacks_dtlb_counter; // also set where it cannot be opened

    VECTOR(struct open_event) all;
    VECTOR(int) lifelines; // for each thread, an event that hangs up when it and its heirs are gone
    VECTOR(struct wide_root) wide_roots;
    struct cpu_watch watch; // for those
    unsigned roots;
    bool started;
    unsigned closed_set; // of enum event_set, since a pause
    uint64_t lost_by_closed[EVENT_ROLE_COUNT];
};

enum event_set {
    OPEN_SIDEBAND = 1,
    OPEN_SAMPLING = 2,
    OPEN_COUNTERS = 4,
    OPEN_LIFELINE = 8, // for a thread; it needs the side band
    OPEN_FAULT_RECORDS = 16,
    OPEN_ALL = 31
};

// Opens a set of events for one more root, on every CPU. Only the side band starts at once. On
// failure nothing of this root stays open; errnum is ESRCH if the thread has exited.
MUST_CHECK struct error *events_add_root(struct events *events, struct perf_target where,
                                         unsigned set);
// Appends and starts the events of the wide roots on a CPU that has come online, in the place
// of any that it had.
MUST_CHECK struct error *events_add_cpu(struct events *events, unsigned cpu);
// Samples and counts are kept from the one call to the other.
MUST_CHECK struct error *events_start(struct events *events);
void events_stop(const struct events *events);
// Appends those that no earlier call gave.
void events_take_ids(struct events *events, event_ids *ids);
// Closes all but the fault records and the side band that they need. The counters never come back.
void events_pause(struct events *events);
// Opens those of the wide roots again, to be started. Threads must be added anew.
MUST_CHECK struct error *events_resume(struct events *events);
// Opens the sampling events of the other's wide roots.
MUST_CHECK struct error *events_copy_wide_roots(struct events *events, const struct events *other);
void events_deinit(struct events *events);

// The sum of one role's counters, without the roots that `skipped` has as keys.
struct optional events_count(const struct events *events, enum event_role role,
                             const struct map *skipped);
// Sets both if hardware events were noticeably less on a CPU than they should have been. Those of
// tasks should have been for the target's CPU time.
void events_running_times(const struct events *events, struct optional cpu_time,
                          struct optional *enabled, struct optional *running);
// The records that the events of one role have lost, where the kernel counts them.
struct optional events_lost(const struct events *events, enum event_role role);
