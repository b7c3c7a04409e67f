// The instructions that lead up to a sample, and which of them the sample stands for.
#pragma once

#include "pagesnoop/source/x86/listing.h"

enum {
    LONGEST_RUN = 16,
    DECIDING_RUN = 3, // run_accessor looks no further back
};

// Latest first. If the latest has run, so have the others.
struct run {
    struct instruction instructions[LONGEST_RUN];
    size_t count;
    bool starts_at_entry; // the earliest is a function's first, or follows a call
};

// Walks back from the instruction at `offset` for as long as there is only one way in.
void run_collect(const struct listing *listing, size_t offset, size_t most, struct run *run);
// The access that a sample right after the run stands for, or NULL.
const struct instruction *run_accessor(const struct run *run);
