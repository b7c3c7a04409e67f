// A sink that cuts a live stream into intervals by sample time. It forgets retired ids as each
// interval ends, so its memory does not grow with the length of the run.
#pragma once

#include "pagesnoop/model/sink.h"
#include "pagesnoop/query/view.h"

// Self-contained: it may outlive the stream, and pass to another thread.
struct interval {
    uint64_t start, end;       // nanoseconds from the start of the stream
    struct view_result result; // its summary is of this interval alone
    // The header, events and warnings, the losses of the whole run so far, and whatever the kept
    // samples refer to.
    struct catalog catalog;
    struct batch samples;   // if they are kept: a random one in `thinning` of them
    double unsampled_ratio; // for summary_set_unsampled, in any other view of its samples
    uint64_t thinning;
    char *rendering; // from the aggregator, or NULL
};

// Keeps figures of its own over all intervals. It is called on the stream's thread.
struct interval_aggregator {
    column_set columns;
    void (*add)(struct interval_aggregator *aggregator, const struct catalog *catalog,
                const struct batch *batch);
    char *(*render)(struct interval_aggregator *aggregator, const struct interval *interval);
};

void interval_destroy(struct interval *interval);

// Called on the stream's thread.
struct interval_consumer {
    // While this is false the current interval grows longer, so nothing is dropped or waited for.
    bool (*has_room)(struct interval_consumer *consumer);
    // Takes ownership. The last interval of a stream comes whether or not there is room.
    void (*take)(struct interval_consumer *consumer, struct interval *interval);
};

struct interval_options {
    uint64_t length;         // nanoseconds
    struct view_spec spec;   // of each interval's result
    column_set kept_columns; // SAMPLE_BITs of the samples to keep for other views, or 0
    size_t most_kept;        // samples; at least 2 if any are kept
    struct interval_aggregator *aggregator; // or NULL
};

struct interval_cutter;

struct interval_cutter *interval_cutter_create(const struct interval_options *options,
                                               struct interval_consumer *consumer);
void interval_cutter_destroy(struct interval_cutter *cutter);
struct sink *interval_cutter_sink(struct interval_cutter *cutter);
