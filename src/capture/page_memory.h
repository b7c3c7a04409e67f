// Remembers the page size of each block that was looked at, and says when it must be looked at
// again: when a record or the machine's THP counters allow for a change, and for a few spot checks
// in each round, which catch mremap. It reads nothing itself, not even the clock.
#pragma once

#include "pagesnoop/pipeline/inspector.h"

enum {
    KNOWN_BLOCKS = 8192,
    KNOWN_MAPPINGS = 1024,
};

struct known_block {
    uint64_t process, number;
    uint64_t seen_at;    // the latest look
    uint64_t held_at;    // the latest round in which that was known to hold
    uint64_t earlier_at; // and the one before, if it had a size then
    uint64_t changed_at; // the latest look that found another
    enum page_class page_class;
};

struct known_mapping {
    uint64_t process, serial;
    uint64_t round;  // of `checks`
    unsigned checks; // repeated looks that found no change
    // The latest repeated looks at its blocks, a bit each: those that found a change.
    uint64_t to_base, to_huge;
    uint64_t changed_at, restless_until;
    uint64_t single_folios; // samples that had one
    bool has_large_folios;
};

// All zeros knows nothing.
struct page_memory {
    uint64_t round;             // when it began
    struct thp_changes changes; // as of this round
    uint64_t last_change;       // the round in which a block was last found changed
    bool is_of_present;         // a sample is to get its block's size as it is now
    struct known_block blocks[KNOWN_BLOCKS];
    struct known_mapping mappings[KNOWN_MAPPINGS];
};

// A block in a range of a process's table.
struct block_place {
    struct known_block *block;
    struct known_mapping *mapping;
    const struct mapping_range *range;
};

// `number` tells the block from the process's others, and neighbours have neighbouring ones.
struct block_place page_memory_find(struct page_memory *memory, uint64_t process,
                                    const struct mapping_range *range, uint64_t number);
// True if what is remembered holds for this round.
bool page_memory_recall(struct page_memory *memory, const struct block_place *place);
// Takes this round's look. Its class is unknown for a whole range that has both.
void page_memory_note(struct page_memory *memory, const struct block_place *place,
                      enum page_class page_class);
// All that is known of the block. It is of an earlier round if the two above gave nothing.
struct look page_memory_look(const struct page_memory *memory, const struct block_place *place);
