// Joins samples to snapshots. A sampled mapping is one mapping as a snapshot saw it, with the
// samples that fell there. A shared object is one sampled mapping, at the addresses of the lowest
// pid that sampled it.
#pragma once

#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/advice/reasons.h"

struct sampled_mapping {
    struct subject subject;
    const struct mapping *mapping;
    uint64_t start, end;
    // It stands for like-named mappings near each other that are too small for their blocks. Then
    // the subject and the mapping are any one of them.
    bool fragments;
    uint64_t small_bytes; // about how much of it is in use and on base pages
    unsigned reasons;
    struct amount all, small, missing;
    struct page_counts pages;
    // In address order, one for each sampled block; `address` is the block's first.
    VECTOR(struct block_heat) blocks;
    // The other sampled mappings of the same shared object.
    const struct mapping *const *sharers;
    size_t sharer_count;
};

// It borrows from the catalog and the snapshot index. All zeros is empty.
struct sampled_mappings {
    VECTOR(struct sampled_mapping *) list; // by pid and address
    VECTOR(const struct mapping *) shared;
};

void sampled_mappings_init(struct sampled_mappings *sampled_mappings, const struct event_heat *heat,
                           const struct catalog *catalog, const struct snapshot_index *snapshots);
void sampled_mappings_deinit(struct sampled_mappings *sampled_mappings);

// The index of the first sampled block at or after the address; the count if there is none.
size_t sampled_mapping_first_block_from(const struct sampled_mapping *sampled, uint64_t address);
// What backs the block at this address; NULL if that is not known. Of a shared object's
// processes, that which has the most of the block mapped answers.
const struct snapshot_range *sampled_mapping_block(const struct sampled_mapping *sampled,
                                                   uint64_t address);
// The bytes that a huge page there would add to resident memory.
struct optional sampled_mapping_block_holes(const struct sampled_mapping *sampled,
                                            uint64_t address);
// The same for all of it that is in use, as its snapshot saw it. Other processes may use any part
// of a shared object, so there every block counts.
struct optional sampled_mapping_holes(const struct sampled_mapping *sampled);
