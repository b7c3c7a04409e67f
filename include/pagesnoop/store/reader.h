// Reads a recording, checking everything that a sink relies on.
#pragma once

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/model/sink.h"

enum {
    RECORDING_MAGIC_SIZE = 8
};

// Whether these first bytes of a file, which may be fewer than the magic, start a recording.
bool recording_has_magic(const void *bytes, size_t size);

// Streams the bytes of `prefix`, then those of `fd` unless it is -1. Errors give the offset but not
// the file's name. A file that was cut off is no error: its stream just has no end fact. If it
// ends before its header does, the sink gets a header with no sizes, and nothing else.
// If `fd` can seek, `prefix` must be what precedes its position; many ids are then retired.
MUST_CHECK struct error *recording_read(struct cursor prefix, int fd, struct sink *sink);
