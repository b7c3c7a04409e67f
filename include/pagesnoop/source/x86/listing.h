// A stretch of code with its instruction boundaries and direct jumps. x86 cannot be decoded
// backwards, so this is how to find what may have run before an address. Positions are offsets.
#pragma once

#include "pagesnoop/source/x86/length_decoder.h"

struct jump {
    uint32_t from, to;
};

struct listing {
    uint8_t *bytes;
    uint8_t *marks; // for each byte, what is known about an instruction that starts there
    size_t size;
    unsigned bits;
    bool is_function; // else jumps from beyond its ends are likely
    VECTOR(struct jump) jumps;
};

// Copies the bytes. No boundary is known until one of the next two has run.
struct listing *listing_create(const void *bytes, size_t size, unsigned bits);
void listing_destroy(struct listing *listing);

// For a whole function: decodes forward from the first byte.
void listing_sweep(struct listing *listing, struct length_decoder *lengths);
// For code of which only `known` is sure to start an instruction: decodes forward from many
// earlier offsets, and keeps the boundaries that most of them agree on. `from_start` says that no
// code precedes the listing, which makes its first byte a likely boundary.
void listing_vote(struct listing *listing, struct length_decoder *lengths, size_t known,
                  bool from_start);

bool listing_has_instruction(const struct listing *listing, size_t offset);
bool listing_decode(const struct listing *listing, size_t offset, struct instruction *instruction);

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
