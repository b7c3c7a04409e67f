// jit-PID.dump, a binary log in which a runtime lists its generated code, with the code's bytes.
#pragma once

#include "pagesnoop/symbols/perf_map.h"

bool jitdump_is(int fd);
// Reads the records in about `budget` more bytes, and adds an entry for each piece of code.
void jitdump_read(struct perf_map *map, int fd, uint64_t budget);
// NULL if the file no longer has that record. Free it.
char *jitdump_name(const struct perf_map_entry *entry, int fd);
// Reads from `offset` in the entry's code. Returns 0 if the record does not hold that.
size_t jitdump_code(const struct perf_map_entry *entry, int fd, uint64_t offset, void *bytes,
                    size_t size);
