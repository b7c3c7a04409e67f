// Orders the blocks that are still on base pages by what a huge page there could save.
#pragma once

#include "pagesnoop/advice/sampled_mappings.h"

// One block.
struct candidate {
    const struct sampled_mapping *sampled;
    struct block_heat *block; // NULL if it has no sample
    uint64_t start;           // of the block
    bool is_in_use;           // it would be a candidate without any sample
    double merit;             // the weight of TLB misses to expect there
    bool stands_out;          // otherwise the merit is that of its neighbourhood
};

typedef VECTOR(struct candidate) candidate_list;

// Appends the candidates, best first, and sets the luck of their blocks. Memory that the TLB covers
// has none, nor has memory whose misses are under `least_share` of its owner's weight. Returns the
// weight of the misses in memory that has too few of them to be ranked.
double rank_blocks(struct sampled_mappings *sampled_mappings, double least_share,
                   candidate_list *candidates);
