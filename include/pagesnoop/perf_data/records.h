// Splits the byte stream of a perf.data file into records, and inflates the compressed ones.
#pragma once

#include "pagesnoop/perf_data/feed.h"

struct perf_data_records;

// Events and features that the stream announces go into `header`, the kernel's records to `feed`.
// `offset` is that of the first record, for messages.
struct perf_data_records *perf_data_records_create(struct perf_data_header *header,
                                                   struct perf_data_feed *feed, uint64_t offset);
void perf_data_records_destroy(struct perf_data_records *records);

// Reads up to `size` bytes from `fd`, after those in `prefix`. `whole` tells whether they ended
// between two records.
MUST_CHECK struct error *perf_data_records_read(struct perf_data_records *records,
                                                struct cursor prefix, int fd, uint64_t size,
                                                bool *whole);
