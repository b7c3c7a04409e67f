// Reads what `perf record` writes, as a file, a directory or through a pipe, into a sink.
#pragma once

#include "pagesnoop/model/sink.h"

enum {
    PERF_DATA_MAGIC_SIZE = 8
};

// Whether a file that starts with these bytes is perf's, in any version and byte order.
bool perf_data_has_magic(const void *prefix, size_t size);

// `prefix` holds the bytes, of any number, that the caller has already read from `fd`, which stays
// the caller's. `name` is for messages. A file that was cut short gives no error, and no end
// fact. One without data addresses is refused, perhaps after some facts were sent.
// The columns in `needless` are left unknown where that saves work.
MUST_CHECK struct error *perf_data_read(column_set needless, int fd, const char *name,
                                        const void *prefix, size_t prefix_size, struct sink *sink);
