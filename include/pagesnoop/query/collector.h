// A sink that keeps a catalog and feeds views and tallies: all that most commands need of a stream.
#pragma once

#include "pagesnoop/model/sink.h"
#include "pagesnoop/query/view.h"

// Keeps sums of its own beside the views. It sees the stream after the catalog, the views and the
// tallies that were added earlier. Every function is optional.
struct tally {
    column_set columns;
    bool snapshots;
    void (*fact)(struct tally *tally, enum fact_kind kind, const void *fact);
    struct error *(*samples)(struct tally *tally, const struct batch *batch);
    // Those of the batch that the collector's filter selects.
    struct error *(*selected)(struct tally *tally, const struct batch *batch,
                              const uint32_t *indexes, size_t count);
    // The same for the stalls that travel beside the samples.
    struct error *(*stalls)(struct tally *tally, const struct batch *batch, const uint32_t *indexes,
                            size_t count);
    void (*advance)(struct tally *tally, uint64_t time);
    // Needed if it holds transient ids.
    void (*sweep)(struct tally *tally, struct sweep *sweep);
};

// With `sink.retirements` set, it forgets the transient ids that the stream retires. At the end,
// only what the views show and what sweeps keep is then sure to be in the catalog.
struct collector {
    struct sink sink;
    uint64_t unshown_columns; // read, but in no result, so warnings about them are left out
    struct catalog catalog;
    VECTOR(struct view *) views;
    VECTOR(struct tally *) tallies;
    const struct filter *filter;
    struct selector *selector; // once a tally needs it
    struct sweep sweep;
};

// It must not move afterwards. The filter is for its tallies, and may be NULL.
void collector_init(struct collector *collector, const struct filter *filter);
void collector_deinit(struct collector *collector);
// Before the stream starts. The collector owns the view.
struct view *collector_add_view(struct collector *collector, const struct view_spec *spec);
// Likewise, but the tally stays its caller's, and must not move.
void collector_add_tally(struct collector *collector, struct tally *tally);
