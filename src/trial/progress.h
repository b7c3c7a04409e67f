// The user's shell command that prints a growing count of work done.
#pragma once

#include "pagesnoop/base/error.h"

// Takes the one number among the words of one line: "17", "total:17", "17 jobs.log",
// "x{a="1"} 1.7e1".
MUST_CHECK struct error *progress_parse(const char *output, double *count);
// Runs the command once. It is ended if it hangs, or if `cancel_fd` becomes readable: then the
// error's errnum is EINTR.
MUST_CHECK struct error *progress_read(const char *command, int cancel_fd, double *count);
