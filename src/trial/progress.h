// The user's shell command that prints a growing count of work done.
#pragma once

#include "pagesnoop/base/error.h"

// Runs the command once. It is ended if it hangs, or if `cancel_fd` becomes readable: then the
// error's errnum is EINTR.
MUST_CHECK struct error *progress_read(const char *command, int cancel_fd, double *count);
