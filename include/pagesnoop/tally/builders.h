// Which code built the memory that the samples went to, for one line beside its owner.
#pragma once

#include "pagesnoop/model/sink.h"
#include "pagesnoop/query/selection.h"
#include "pagesnoop/query/sweep.h"

// Chain its sink to the collector of the catalog.
struct builders {
    struct sink sink;
    const struct catalog *catalog;
    struct selector *selector;
    struct map weights; // by mapping and pair of origins
    double total;
};

// The filter may be NULL.
void builders_init(struct builders *builders, const struct catalog *catalog,
                   const struct filter *filter);
void builders_deinit(struct builders *builders);
// Ended mappings of one label become one.
void builders_sweep(struct sink *sink, struct sweep *sweep);

// "81% malloc heap built by load_prices (prices.cc:41); 7% by load_users (users.cc:9)", or NULL if
// too little has an origin. Free it.
char *builders_describe(const struct builders *builders);
