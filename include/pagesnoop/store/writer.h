// Writes a stream as a recording.
#pragma once

#include "pagesnoop/model/sink.h"

struct writer;

// Writes to `fd`, which may be a pipe and stays the caller's. `name` is for messages. The end
// fact completes the file.
struct writer *writer_create(int fd, const char *name);
// Writes out what an unfinished stream has gathered, so `fd` must still be open.
void writer_destroy(struct writer *writer);
struct sink *writer_sink(struct writer *writer);
// Bytes written so far. Safe from any thread.
uint64_t writer_size(const struct writer *writer);
