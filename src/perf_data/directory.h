// The files data.0, data.1, ... of `perf record --threads`. Each holds the records of some CPUs,
// and nothing marks how they interleave. So they are read twice: for their times, and then side by
// side.
#pragma once

#include "perf_data/records.h"

struct perf_data_part {
    char *name;
    uint64_t size;
    // For each step of reading it, the earliest time in that step or a later one.
    VECTOR(uint64_t) earliest;
    size_t steps_done;
    struct perf_data_records *records;
};

struct perf_data_directory {
    int fd; // stays the caller's
    VECTOR(struct perf_data_part) parts;
};

// Opens a regular file of the directory.
MUST_CHECK struct error *perf_data_open_file(int directory, const char *name, int *fd);

// Finds the parts, of which there may be none. Call deinit even after a failure.
MUST_CHECK struct error *perf_data_directory_init(struct perf_data_directory *directory, int fd);
void perf_data_directory_deinit(struct perf_data_directory *directory);

// Feeds the records of all parts. Clears `whole` if one ends within a record.
MUST_CHECK struct error *perf_data_directory_read(struct perf_data_directory *directory,
                                                  struct perf_data_reading *reading, bool *whole);
