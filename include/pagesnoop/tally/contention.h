// Finds the hot cache lines that threads use at the same time while one of them writes.
#pragma once

#include "pagesnoop/query/collector.h"

struct line_slot;

struct contention {
    struct tally tally;
    const struct catalog *catalog;
    struct line_slot *slots; // NULL until the stream has two threads
    struct event_cost {
        uint64_t samples;
        double cost;
    } events[8]; // by id; any further events are left out
};

// Joins the collector's stream, and must not move afterwards.
void contention_init(struct contention *contention, struct collector *collector);
// All zeros needs none, but may have it.
void contention_deinit(struct contention *contention);

// "false sharing takes 93% of ...", or NULL unless such lines take a good part of the time. It
// names the fields of the sites that have their types. Free it.
char *contention_describe(const struct contention *contention);
