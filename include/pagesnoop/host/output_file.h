// Creating the files that results go to, safely for root in a directory that others can write to.
// No link is followed unless it belongs to us or to root.
#pragma once

#include "pagesnoop/base/error.h"

#include <sys/types.h>

// A file that takes its name only on commit, so that a failure leaves what was there. Devices,
// pipes and "-" (standard output) are written in place.
struct output_file {
    int fd;
    int directory, unnamed;
    char *path; // for messages
    char *name, *temporary_name;
};

// `mode` is reduced by the umask.
MUST_CHECK struct error *output_file_init(struct output_file *file, const char *path, mode_t mode);
// Gives the file its name, atomically; it stays open. With `keep_old`, a file that had the name
// becomes NAME.old.
MUST_CHECK struct error *output_file_commit(struct output_file *file, bool keep_old);
// Closes the file, and removes it unless it was committed.
void output_file_deinit(struct output_file *file);
