// The instructions that lead up to a sample, and which of them the sample stands for.
#pragma once

#include "pagesnoop/source/recovery/isa.h"

enum {
    LONGEST_BLOCK = 16,
    DECIDING_LENGTH = 3, // basic_block_accessor looks no further back
};

// Latest first. If the latest has run, so have the others.
struct basic_block {
    struct instruction_summary instructions[LONGEST_BLOCK];
    size_t count;
    bool starts_at_entry; // the earliest is a function's first, or follows a call
};

// Walks back from the instruction at `offset` for as long as there is only one way in.
void basic_block_collect(const struct listing *listing, size_t offset, size_t most,
                         struct basic_block *block);
// The access that a stall at the block's end stands for, or NULL.
const struct instruction_summary *basic_block_accessor(const struct listing *listing,
                                                       const struct basic_block *block);
