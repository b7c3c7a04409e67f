// Gives the length and control flow of instructions, much faster than decoding them. These depend
// only on the bytes before any displacement or constant, so Zydis is asked once for each such head.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/source/x86/instruction.h"

struct outline {
    uint8_t length;
    uint8_t flow;        // enum flow
    uint8_t target_size; // of the relative target that ends the instruction, or 0
};

// A trie of heads, at most 1 MiB large.
struct skimmer {
    ZydisDecoder decoder;
    VECTOR(struct skimmer_node) nodes;
};

void skimmer_init(struct skimmer *skimmer, unsigned bits);
void skimmer_deinit(struct skimmer *skimmer);

// False if the bytes do not begin with a whole, valid instruction.
bool skim(struct skimmer *skimmer, const uint8_t *bytes, size_t size, struct outline *outline);
// How far the target lies from the end of an instruction that has one.
int64_t outline_reach(const struct outline *outline, const uint8_t *bytes);
