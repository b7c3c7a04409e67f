// Finds the code whose accesses could not be given an address.
#pragma once

#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/summary.h"

struct unaddressed_sites {
    struct tally tally;
    struct map sites; // id to its unrecovered samples
};

void unaddressed_sites_init(struct unaddressed_sites *unaddressed, struct collector *collector);
void unaddressed_sites_deinit(struct unaddressed_sites *unaddressed);
// A sentence if over 5% of all samples are such accesses, or else NULL.
char *unaddressed_sites_describe(const struct summary *summary);
// Adds that sentence to the catalog's warnings, with the code concerned.
void unaddressed_sites_warn(const struct unaddressed_sites *unaddressed,
                            const struct summary *summary, struct catalog *catalog);
