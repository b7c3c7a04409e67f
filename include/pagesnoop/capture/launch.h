// Starting the user's command: it is forked first, and held until the events are open.
#pragma once

#include "pagesnoop/capture/capture.h"

#include <sys/resource.h>

struct launch {
    pid_t pid; // 0 for none
    int gate;  // a byte lets the command run, and a failure's errno comes back
    bool exited;
    int status;
    struct rusage usage;
};

// Fork before changing limits or signal masks: the command inherits them as they are now.
MUST_CHECK struct error *launch_prepare(struct launch *launch, const struct target *target);
// If it cannot be run, `command_errno` says why.
MUST_CHECK struct error *launch_run(struct launch *launch, const char *name, int *command_errno);
NEW_ERROR struct error *launch_error(int command_errno, const char *name);
// Reaps the command if it has exited, and returns whether it has.
bool launch_poll(struct launch *launch);
// A command that never ran is discarded; one that did is left running.
void launch_deinit(struct launch *launch);
