#pragma once

// Advice on one part of a recording, such as all but its warm-up.

#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/query/filter.h"

struct period {
    uint64_t first, last;        // nanoseconds; both belong to it
    struct totals before, after; // the nearest on each side
    double kept, weight;         // of the samples within it, and of all
    struct catalog catalog;
};

// Whether the term is one range of time, as --time makes.
static inline bool filter_term_is_period(const struct filter_term *term)
{
    return term->key == KEY_TIME && !term->negated && term->values.count == 1 &&
           term->values.items[0].first < term->values.items[0].last;
}

// Takes the filter's ranges of time, and ignores its other terms. It may be NULL.
void period_init(struct period *period, const struct filter *filter);
bool period_is_whole(const struct period *period);

void period_add_totals(struct period *period, const struct totals *totals);

// Adds the samples that lie within it to the heat. Unless it is whole, the batch must hold times.
void period_add_samples(struct period *period, struct heat *heat, const struct catalog *catalog,
                        const struct batch *batch);

// The catalog as if nothing else had been recorded. It borrows from both.
const struct catalog *period_catalog(struct period *period, const struct catalog *whole);
