// Finds the code whose accesses could not be given an address.
#pragma once

#include "pagesnoop/analysis/summary.h"
#include "pagesnoop/model/sink.h"

// Chain its sink to a collector.
struct blind_spots {
    struct sink sink;
    struct map sites; // id to its unrecovered samples
};

void blind_spots_init(struct blind_spots *spots);
void blind_spots_deinit(struct blind_spots *spots);
// A sentence if over 5% of all samples are such accesses, or else NULL.
char *blind_spots_describe(const struct summary *summary);
// Adds that sentence to the catalog's warnings, with the code concerned.
void blind_spots_warn(const struct blind_spots *spots, const struct summary *summary,
                      struct catalog *catalog);
