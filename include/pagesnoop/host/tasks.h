// Processes and threads, from /proc.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/base/vector.h"

#include <sys/types.h>

typedef VECTOR(pid_t) pid_vector;

struct task_stat {
    char comm[64];
    char state;
    pid_t parent;
    uint64_t start_time;                               // clock ticks since boot
    uint64_t user_time, system_time;                   // nanoseconds
    uint64_t children_user_time, children_system_time; // of those that it has waited for
    uint64_t faults, children_faults;
    uint64_t virtual_size;
    uint64_t code_start, stack_start; // the second is 0 unless its memory may be read
};

bool task_stat_parse(const char *text, struct task_stat *stat);
// Of one thread, or with tid 0 of the whole process. False, with errno set, if it is gone.
bool task_stat_read(pid_t pid, pid_t tid, struct task_stat *stat);
// The process that a thread belongs to. The error for a missing one says so, with its cure.
MUST_CHECK struct error *task_find_process(pid_t tid, pid_t *pid);
// Appends the process's threads; none if it is gone.
void tasks_list_threads(pid_t pid, pid_vector *tids);
void tasks_list_processes(pid_vector *pids);
// Whether a debugger or another tracer is attached to the thread.
bool task_is_traced(pid_t tid);

// Appends every descendant of the listed processes, each once, but never this process.
void tasks_add_descendants(pid_vector *pids);
