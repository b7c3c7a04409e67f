// What a process has given to glibc's stdio for a file, and that has not written out yet.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/model/address_space.h"

#include <sys/types.h>

// The address of the list of streams, if the range is glibc's code; otherwise 0.
uint64_t unwritten_find_streams(pid_t tid, const struct mapping_range *range);
// Appends what the file holds from `position` on, and then will. False if there is no more than
// it holds, or that cannot be seen.
bool unwritten_read(pid_t pid, uint64_t streams, int file, uint64_t position, struct buffer *bytes);
