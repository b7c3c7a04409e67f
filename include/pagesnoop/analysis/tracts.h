// Joins samples to snapshots. A tract is one mapping as a snapshot saw it, with the samples that
// fell there. A shared object is one tract, at the addresses of the lowest pid that sampled it.
#pragma once

#include "pagesnoop/analysis/block_heat.h"
#include "pagesnoop/analysis/obstacles.h"

struct tract {
    struct subject subject;
    const struct mapping *mapping;
    uint64_t start, end;
    // It stands for like-named mappings near each other that are too small for their blocks. Then
    // the subject and the mapping are any one of them.
    bool fragments;
    uint64_t small_bytes; // about how much of it is in use and on base pages
    unsigned reasons;
    struct amount all, small, missing;
    // In address order, one for each sampled block; `address` is the block's first.
    VECTOR(struct block_heat) blocks;
    // The other sampled mappings of the same shared object.
    const struct mapping *const *sharers;
    size_t sharer_count;
};

// It borrows from the catalog and the evidence. All zeros is empty.
struct tracts {
    VECTOR(struct tract *) list; // by pid and address
    VECTOR(const struct mapping *) shared;
};

void tracts_init(struct tracts *tracts, const struct event_heat *heat,
                 const struct catalog *catalog, const struct evidence *evidence);
void tracts_deinit(struct tracts *tracts);

// The index of the first sampled block at or after the address; the count if there is none.
size_t tract_first_block_from(const struct tract *tract, uint64_t address);
// What backs the block at this address; NULL if that is not known. Of a shared object's
// processes, that which has the most of the block mapped answers.
const struct span *tract_block_span(const struct tract *tract, uint64_t address);
// The bytes that a huge page there would add to resident memory.
struct optional tract_block_holes(const struct tract *tract, uint64_t address);
// The same for all of it that is in use, as its snapshot saw it. Other processes may use any part
// of a shared object, so there every block counts.
struct optional tract_holes(const struct tract *tract);
