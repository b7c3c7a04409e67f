// Orders the blocks that are still on base pages by what a huge page there could save.
#pragma once

#include "pagesnoop/analysis/tracts.h"

// A block, or the part of one that lies within its tract.
struct candidate {
    const struct tract *tract;
    uint64_t start, end;
    unsigned reasons;
    struct amount all;
    double small_weight;
    double merit;    // the weight of TLB misses to expect there, per byte
    bool stands_out; // otherwise the merit is that of its neighbourhood
    struct optional holes;
};

typedef VECTOR(struct candidate) candidate_list;

// Appends the candidates, best first. Memory that the TLB covers has none, nor has memory whose
// misses are under `least_share` of its owner's samples.
void rank_blocks(const struct tracts *tracts, double least_share, candidate_list *candidates);
