// -p and --cgroup, for the commands that look at processes without sampling them.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/capture/capture.h"

#include <argp.h>

// Its input is a zeroed struct target.
extern const struct argp processes_argp;
// A usage error unless exactly one of the two options was given.
MUST_CHECK struct error *check_processes(const char *command, const struct target *target);

// All zeros is empty.
struct process_selection {
    pid_vector pids;
    size_t named; // the first so many must be readable
    struct buffer title;
    struct buffer options; // that name them, for a suggested command
};

MUST_CHECK struct error *process_selection_init(struct process_selection *selection,
                                                const struct target *target);
void process_selection_deinit(struct process_selection *selection);
// "redis-server (pid 77) and 2 more processes", where `count` of them could be read. Free it.
char *process_selection_title(struct process_selection *selection, uint64_t count);
