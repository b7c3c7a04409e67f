#pragma once

// Advice on one part of a recording, such as all but its warm-up.

#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/query/filter.h"

struct time_window {
    uint64_t first, last;        // nanoseconds; both belong to it
    struct totals before, after; // the nearest on each side
    double kept, weight;         // of the samples within it, and of all
    struct catalog catalog;
};

// Whether the term is one range of time, as --time makes.
static inline bool filter_term_is_window(const struct filter_term *term)
{
    return term->key == KEY_TIME && !term->negated && term->values.count == 1 &&
           term->values.items[0].first < term->values.items[0].last;
}

// Takes the filter's ranges of time, and ignores its other terms. It may be NULL.
void time_window_init(struct time_window *window, const struct filter *filter);
bool time_window_is_whole(const struct time_window *window);

void time_window_add_totals(struct time_window *window, const struct totals *totals);

// Adds the samples that lie within it to the heat. Unless it is whole, the batch must hold times.
void time_window_add_samples(struct time_window *window, struct heat *heat,
                             const struct catalog *catalog, const struct batch *batch);

// The catalog as if nothing else had been recorded. It borrows from both.
const struct catalog *time_window_catalog(struct time_window *window, const struct catalog *whole);
