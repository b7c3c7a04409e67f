// Over how many pages the running code is spread, and how much of it is on huge ones.
#pragma once

#include "pagesnoop/query/collector.h"

struct code_spread {
    struct tally tally;
    const struct catalog *catalog;
    struct map pages;  // (process, page) for each that was sampled
    struct map counts; // of those, by process
    uint64_t most_pages;
    double huge, sized;
};

void code_spread_init(struct code_spread *spread, struct collector *collector);
void code_spread_deinit(struct code_spread *spread);

// A sentence, or NULL if every process's code fits an instruction TLB. Free it.
char *code_spread_describe(const struct code_spread *spread);
