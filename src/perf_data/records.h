// Splits the byte stream of a perf.data file into records, and inflates the compressed ones.
#pragma once

#include "perf_data/feed.h"

struct perf_data_records;

// What the files of one recording share. Set the first three; the rest start as zeros.
struct perf_data_reading {
    struct perf_data_header *header; // takes the events and features that a stream announces
    struct perf_data_feed *feed;     // takes the kernel's records; if NULL, only `earliest` is kept
    bool ignores_rounds;

    uint64_t earliest; // lowered to the time of each record that has one
    uint64_t compressed_bytes, inflated_bytes, inflated_records, decoder_bytes;
};

// `offset` is that of the first record, for messages.
struct perf_data_records *perf_data_records_create(struct perf_data_reading *reading,
                                                   uint64_t offset);
void perf_data_records_destroy(struct perf_data_records *records);

// Reads up to `size` more bytes from `fd`, after those in `prefix`.
MUST_CHECK struct error *perf_data_records_read(struct perf_data_records *records,
                                                struct cursor prefix, int fd, uint64_t size);
// Whether the bytes so far end between two records.
bool perf_data_records_are_whole(const struct perf_data_records *records);
