// The events of a CPU or a cgroup end for good when their CPU goes offline, and nothing says so.
// The list of online CPUs would miss one that comes back at once. So an idle event on each CPU
// shares their fate, and shows it by its clock.
#pragma once

#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/base/vector.h"

struct watched_cpu {
    unsigned cpu;
    int fd; // -1 while it is offline
};

// All zeros watches nothing.
struct cpu_watch {
    VECTOR(struct watched_cpu) cpus;
};

// Call it before opening the events that it stands for.
void cpu_watch_init(struct cpu_watch *watch, const struct cpu_list *cpus);
void cpu_watch_deinit(struct cpu_watch *watch);
// Returns whether any CPU has gone or come. `returned` gets those that need their events again.
bool cpu_watch_check(struct cpu_watch *watch, struct cpu_list *returned);
