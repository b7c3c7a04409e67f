// The files of one task under /proc.
#pragma once

#include "pagesnoop/base/error.h"

#include <limits.h>
#include <sys/types.h>

// Opens /proc/TID/NAME for reading. A thread's id works like its process's, and still shows the
// memory after the main thread has exited. Returns -1 with errno set.
int proc_open(pid_t tid, const char *name);
// The file's contents, or NULL with errno set. Free them.
char *proc_read(pid_t tid, const char *name);

// The path of its program; empty if that cannot be read.
void proc_executable(pid_t tid, char path[PATH_MAX]);
// Fails where /proc and our clock would not describe the tasks and times of perf records.
MUST_CHECK struct error *proc_check_namespaces(void);
