// A stretch of code with its instruction boundaries and direct jumps, from which to find what may
// have run before an address. Positions are offsets.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/source/recovery/flow.h"

struct jump {
    uint32_t from, to;
};

struct listing {
    const struct isa *isa; // the one that has swept it
    uint8_t *bytes;
    uint8_t *marks; // for each byte, what is known about an instruction that starts there
    size_t size;
    unsigned bits;
    bool is_function; // else jumps from beyond its ends are likely
    VECTOR(struct jump) jumps;
};

// Copies the bytes. No boundary is known until an instruction set has swept them.
struct listing *listing_create(const void *bytes, size_t size, unsigned bits);
void listing_destroy(struct listing *listing);

// For sweeps. `target` is that of a direct branch, jump or call, and else SIZE_MAX.
void listing_add_instruction(struct listing *listing, size_t offset, unsigned length,
                             enum flow flow, size_t target);
void listing_add_entry(struct listing *listing, size_t offset);

bool listing_has_instruction(const struct listing *listing, size_t offset);

enum {
    MOST_PREDECESSORS = 16
};

// The instructions that can run just before one.
struct predecessors {
    size_t offsets[MOST_PREDECESSORS];
    size_t count;
    bool called;     // so can code elsewhere: it is a function's entry, or follows a call
    bool incomplete; // there are too many, or what precedes it in memory is not known
};

// Indirect jumps and jumps from outside the listing are not seen.
void listing_predecessors(const struct listing *listing, size_t offset, struct predecessors *found);
