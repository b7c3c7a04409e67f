// One run of one variant: of a command from start to end, or of a server under its load.
#pragma once

#include "pagesnoop/actions/trial.h"
#include "pagesnoop/trial/runs.h"

struct runner {
    const struct trial_options *options;
    char *own_program;
    int input; // a file that each run reads afresh, or 0
    off_t input_start;
    int signal_fd; // readable on the ending signals, which are blocked meanwhile
    sigset_t previous_mask;
    unsigned more_warm_ups; // loads before the timed one, beyond the first
    bool has_sampled;
    int command_errno; // why the command could not be run
};

// Deinitialise it even after an error.
MUST_CHECK struct error *runner_init(struct runner *runner, const struct trial_options *options);
void runner_deinit(struct runner *runner);
// No process is left afterwards. With an advisor the run is sampled, which spoils its times. A
// signal is an error with the errnum EINTR.
MUST_CHECK struct error *runner_run(struct runner *runner, const struct launch_variant *variant,
                                    struct advisor *advisor, struct run *run);
