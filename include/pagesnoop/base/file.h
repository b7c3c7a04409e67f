// Whole reads and writes, and the one-value files of /proc and /sys. Failures set errno.
#pragma once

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
MUST_CHECK bool file_write_all(int fd, const void *bytes, size_t size);
