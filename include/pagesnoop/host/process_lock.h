// Keeps two of us from changing one process at a time. It writes no file and needs no cleaning up.
#pragma once

#include <sys/types.h>

// Returns a descriptor that holds the lock, until it is closed in this process and in its forks.
// Otherwise it returns -1 with errno set: EWOULDBLOCK if `*holder` has the lock.
int process_lock(pid_t pid, pid_t *holder);
