// `promote --watch`: the ranking, the look at each block and the collapse of `promote`, in a loop.
#pragma once

#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/watch/report.h"

struct watch_options {
    struct session_options session; // its duration may be 0; its command is started and waited for
    struct change_limits limits;
    bool dry_run;
    // Called whenever something has changed, and once at the end. An error ends the watching.
    struct error *(*report)(void *context, const struct watch_report *report);
    void *context;
};

struct watch_result {
    int command_errno; // why the command could not be run
    bool command_exited;
    int command_status; // as waitpid gives it
};

// Watches until the target ends, the duration passes or a signal comes, and leaves the pages as
// they are. A command gets the signals instead, and is waited for even if the watching fails.
MUST_CHECK struct error *watch(const struct watch_options *options, struct watch_result *result);
