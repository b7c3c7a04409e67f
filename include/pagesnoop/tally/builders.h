// Which code built the memory that the samples went to, for one line beside its owner.
#pragma once

#include "pagesnoop/query/collector.h"

struct builders {
    struct tally tally;
    const struct catalog *catalog;
    struct map weights; // by mapping and pair of origins
    double total;
};

void builders_init(struct builders *builders, struct collector *collector);
void builders_deinit(struct builders *builders);

// "81% malloc heap built by load_prices (prices.cc:41); 7% by load_users (users.cc:9)", or NULL if
// too little has an origin. Free it.
char *builders_describe(const struct builders *builders);
