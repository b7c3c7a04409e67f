// Passes the kernel's records from a perf.data file through the pipeline, and judges the outcome.
#pragma once

#include "pagesnoop/model/sink.h"
#include "perf_data/header.h"

struct perf_data_feed;

// The header may still grow; it and `name` must outlive the feed. No work is spent on the
// SAMPLE_BITs in `needless`.
struct perf_data_feed *perf_data_feed_create(const struct perf_data_header *header,
                                             const char *name, column_set needless,
                                             struct sink *sink);
void perf_data_feed_destroy(struct perf_data_feed *feed);

// Takes `count` whole kernel records.
MUST_CHECK struct error *perf_data_feed_records(struct perf_data_feed *feed, const uint8_t *records,
                                                size_t size, size_t count);
// Takes one PERF_RECORD_LOST or PERF_RECORD_LOST_SAMPLES record.
MUST_CHECK struct error *perf_data_feed_loss(struct perf_data_feed *feed, const uint8_t *record,
                                             size_t size);
// perf has been once round all its rings.
MUST_CHECK struct error *perf_data_feed_round(struct perf_data_feed *feed);
// The records come from this many files, so more of them may have to wait.
void perf_data_feed_expect_files(struct perf_data_feed *feed, size_t count);
// For records without rounds: none that is still to come is older than `time`.
MUST_CHECK struct error *perf_data_feed_reach(struct perf_data_feed *feed, uint64_t time);
// Delivers what is left. Refuses a file that held no data address.
MUST_CHECK struct error *perf_data_feed_finish(struct perf_data_feed *feed, bool complete);
