// perf-PID.map, in which a runtime lists its generated code: "START SIZE NAME" a line, the numbers
// in hex. A later line replaces earlier ones for the addresses that it covers. A jitdump is
// read as the same, with records for lines.
#pragma once

#include "pagesnoop/symbols/eh_frame.h"

struct perf_map_entry {
    struct extent code;
    uint64_t position; // of its line: names stay in the file
};

// All zeros is a map that has read nothing.
struct perf_map {
    VECTOR(struct perf_map_entry) entries; // in the file's order; the oldest go if it grows huge
    uint64_t position;                     // how far the file has been read
    uint64_t tail_hash;                    // of the bytes just before that
    bool at_end;                           // the last update read all that there was
    bool is_jitdump;
};

void perf_map_deinit(struct perf_map *map);
// Reads about `budget` more bytes, starting afresh if the file was rewritten. Returns the index of
// the first new entry.
size_t perf_map_update(struct perf_map *map, int fd, uint64_t budget);
// A jitdump in memory that holds these records, or -1.
int perf_map_open_records(const void *records, size_t size);
// NULL if the file no longer has that line. Free it.
char *perf_map_name(const struct perf_map_entry *entry, int fd);
// Whether the file shows other code at this address of the entry than starts with `opening`.
bool perf_map_contradicts(const struct perf_map_entry *entry, int fd, uint64_t address,
                          uint32_t opening);
