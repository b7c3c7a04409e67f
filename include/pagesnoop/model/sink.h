// Where a stream goes. Live capture, a recording and perf.data all feed this one interface, from
// one thread at a time. Arguments are only lent for the call. An error ends the stream.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/fact.h"
#include "pagesnoop/model/sample.h"

struct sink {
    // The SAMPLE_BITs that every batch must hold. Producers skip the work behind the others.
    column_set columns;
    // Whether it wants the facts of model/snapshot.h, which are costly to take.
    bool snapshots;
    // Whether it wants the source line of every site at the end, however long that takes.
    bool all_lines;
    // Whether it wants retirements. A recording with many ids is then read twice.
    bool retirements;
    // Whether it shows results as it goes, and so has no use for lines at the end, or for a shared
    // object's id once nothing maps it.
    bool is_live_view;

    struct error *(*fact)(struct sink *sink, enum fact_kind kind, const void *fact);
    // Both are optional. Every id in the batch is defined and every enumerator in range.
    struct error *(*samples)(struct sink *sink, const struct batch *batch);
    struct error *(*stalls)(struct sink *sink, const struct batch *batch);
    // Optional. The samples before `time` (nanoseconds) have been delivered. Live capture calls it
    // about ten times a second, also while nothing is sampled.
    struct error *(*advance)(struct sink *sink, uint64_t time);
};

// `next` may be NULL.
static inline struct error *sink_advance(struct sink *next, uint64_t time)
{
    return next && next->advance ? next->advance(next, time) : NULL;
}

// A sink that passes a stream on, and has its own way with the facts.
struct relay {
    struct sink sink;
    struct sink *next;
};

struct relay relay_to(struct sink *next,
                      struct error *(*fact)(struct sink *sink, enum fact_kind kind,
                                            const void *fact));
