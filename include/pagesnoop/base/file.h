// Whole reads and writes, and the one-value files of /proc and /sys. Failures set errno.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/base/util.h"

#include <fcntl.h>

// Returns the contents with a NUL added, or NULL. `size` may be NULL. Relative to `directory`,
// which may be AT_FDCWD.
char *file_read(int directory, const char *path, size_t *size);
// Reads from the current position to the end.
char *file_read_fd(int fd, size_t *size);
// As file_read, without trailing white space.
char *file_read_trimmed(int directory, const char *path);
bool file_read_number(int directory, const char *path, int64_t *number);
// One read(2), made again if a signal interrupts it.
ssize_t file_read_some(int fd, void *bytes, size_t most);
MUST_CHECK bool file_write_all(int fd, const void *bytes, size_t size);

// Opens a file with no name in TMPDIR or /tmp, or returns -1.
int file_open_temporary(int flags);
// Copies `prefix`, and then what a pipe delivers, into such a file, which can be read twice.
struct error *file_spool(int fd, const void *prefix, size_t prefix_size, int *copy);
