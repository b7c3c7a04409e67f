// Adds up the selected samples by mapping, and then by whether the mapping is large.
#pragma once

#include "pagesnoop/query/evidence.h"
#include "pagesnoop/query/sweep.h"

// Weights, in an event's unit, of the selected user-address samples.
struct huge_share {
    double huge, base, unknown;
};

// What one event's selected samples in one mapping add up to.
struct mapping_share {
    uint64_t samples, unsized;
    struct huge_share user;
    struct evidence evidence;
    bool has_pmd; // a sample was on a page of at least the PMD size
};

struct event_share {
    uint64_t samples, unsized;
    struct huge_share all, large; // as in struct summary
    struct evidence evidence;
};

// All zeros is empty.
struct shares {
    struct map mappings; // (event, mapping) to its struct mapping_share
    // The sums of the mappings that have ended, and of accesses in no known mapping:
    struct map events; // to their struct event_share
    struct map groups; // mappings that are large or small together, until the last has ended
};

void shares_deinit(struct shares *shares);

// For the caller to add selected samples to. They do not move until the next sweep.
struct mapping_share *shares_of_mapping(struct shares *shares, uint64_t event, uint64_t mapping);
struct event_share *shares_of_event(struct shares *shares, uint64_t event);
void shares_sweep(struct shares *shares, struct sweep *sweep);

// Returns a map from each event to its struct event_share. Release it with map_free_all.
struct map shares_by_event(const struct shares *shares, const struct catalog *catalog);
