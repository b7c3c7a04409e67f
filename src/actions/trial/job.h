// A command and all that it starts, under a keeper process. The keeper adopts the orphans, and ends
// them all when it is told to or when we die, by whatever cause.
#pragma once

#include "pagesnoop/capture/capture.h"

#include <sys/resource.h>

#define AUTO_JOB AUTO(job_deinit)

struct job_state {
    bool has_exited; // the command itself, which may leave a daemon behind
    bool is_gone;    // all of them
    int status, command_errno;
    uint64_t wall_time;
    // Once all are gone. The peak is the largest process's, and 0 where it is not known.
    struct rusage usage;
};

// All zeros is none.
struct job {
    pid_t keeper;
    int line;   // readable when the state has changed
    int output; // a file with both of its streams
    struct job_state state;
};

// The command waits for job_release. This forks, so no other thread may be running.
MUST_CHECK struct error *job_prepare(struct job *job, struct target command);
MUST_CHECK struct error *job_prepare_shell(struct job *job, const char *line);
void job_release(struct job *job);
// Brings the state up to date, without waiting.
void job_poll(struct job *job);
// Ends what still runs, and waits for that: SIGTERM, and half a minute later SIGKILL.
void job_stop(struct job *job);
void job_deinit(struct job *job);

// The end of its output, with line feeds for carriage returns and NULs. Free it.
char *job_output(const struct job *job, size_t most);
// Gives the error the end of the output as its hint.
NEW_ERROR struct error *job_quote(const struct job *job, struct error *error);
// "WHAT failed with status 3", with that hint.
NEW_ERROR struct error *job_failure(const struct job *job, const char *what);
