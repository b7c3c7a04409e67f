// A sink that keeps a catalog and feeds views: all that most commands need of a stream.
#pragma once

#include "pagesnoop/model/sink.h"
#include "pagesnoop/query/view.h"

// A chained sink's part of a sweep.
struct sweeper {
    void (*sweep)(struct sink *sink, struct sweep *sweep);
    struct sink *sink;
};

// With `sink.retirements` set, it forgets the transient ids that the stream retires. At the end,
// only what the views show and what sweeps keep is then sure to be in the catalog.
struct collector {
    struct sink sink;
    uint64_t unshown_columns; // read, but in no result, so warnings about them are left out
    struct catalog catalog;
    VECTOR(struct view *) views;
    VECTOR(struct sink *) chained;
    struct sweep sweep;
    VECTOR(struct sweeper) sweepers;
};

// It must not move afterwards.
void collector_init(struct collector *collector);
void collector_deinit(struct collector *collector);
// Before the stream starts. The collector owns the view.
struct view *collector_add_view(struct collector *collector, const struct view_spec *spec);
// Passes the stream on to one more sink, after the catalog, the views and the sinks chained earlier
// have seen it. That sink's `fact` may be NULL.
void collector_chain(struct collector *collector, struct sink *next);

void collector_add_sweeper(struct collector *collector, struct sweeper sweeper);
