// A live sampling session: opens the events on a target and streams to a sink from threads of its
// own, which keep every signal blocked. The caller's thread stays free for the user.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/model/sink.h"
#include "pagesnoop/source/source.h"

#include <signal.h>

struct target {
    pid_vector pids, tids;
    bool no_children;
    bool all_cpus;
    struct cpu_list cpus; // empty for all
    VECTOR(const char *) cgroups;
    bool no_recursive;
    bool rank_cgroups; // `top --cgroup`, with or without a name; without one, all_cpus is set
    // Ended by NULL. Beside another target it only sets how long to record.
    char **command;
    bool command_output_to_stderr;
    // If above 0, the command writes here instead of to a terminal, and does not read from one.
    int command_terminal_fd;
    int command_input_fd,
        command_output_fd;            // if above 0, its standard input, and its output and errors
    char *const *command_environment; // NAME=VALUE words to add, ended by NULL; or NULL
    bool command_disables_thp;
};

// Whether the command is the target, and not only a timer.
bool target_is_command(const struct target *target);

struct capture_options {
    struct target target;
    struct sampling_options sampling;
    uint64_t duration;       // 0 for no limit
    bool counts_dtlb_misses; // which takes one of the CPU's counters, if it has any
};

struct capture_progress {
    uint64_t elapsed, samples, addressed, lost, throttled;
    uint64_t dropped; // the part of `lost` that never left the sampling hardware
    uint64_t stalls;
};

struct capture_result {
    struct capture_progress progress;
    bool command_exited;
    int command_status; // as waitpid gives it
};

struct capture;

// Chooses the source and opens everything, disabled. The options must outlive the capture. Call it
// before changing signal handling: a command inherits what is set now.
MUST_CHECK struct error *capture_create(const struct capture_options *options,
                                        struct capture **capture);
// Stops a running capture first. A command that never started is discarded; one that did lives on.
void capture_destroy(struct capture *capture);

const struct sampling_plan *capture_plan(const struct capture *capture);
// What was changed or given up while opening, one line each, ended by NULL.
const char *const *capture_notes(const struct capture *capture);
// One line on the events and rings that were opened.
const char *capture_details(const struct capture *capture);

// Enables the events and runs the command. If that cannot be run, `command_errno` says why.
MUST_CHECK struct error *capture_begin(struct capture *capture, int *command_errno);
// Starts the stream. From here until capture_finish the sink is called from another thread.
MUST_CHECK struct error *capture_stream(struct capture *capture, struct sink *sink);
// When the stream's times start, by clock_now. Known after capture_begin.
uint64_t capture_start_time(const struct capture *capture);
// Becomes readable when the stream has ended: by the target's exit, the duration or an error.
int capture_ended_fd(const struct capture *capture);
struct capture_progress capture_progress(struct capture *capture);
// Asks for the end, without waiting for it.
void capture_stop(struct capture *capture);
// Stops sampling if it still runs, delivers what is left and closes the stream.
MUST_CHECK struct error *capture_finish(struct capture *capture, struct capture_result *result);
