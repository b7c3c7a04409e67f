// Gives the length and control flow of instructions, much faster than decoding them. These depend
// only on the bytes before any displacement or constant, so Zydis is asked once for each such head.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/source/x86/instruction.h"

struct instruction_head {
    uint8_t length;
    uint8_t flow;        // enum flow
    uint8_t target_size; // of the relative target that ends the instruction, or 0
};

// A trie of heads, at most 1 MiB large.
struct length_decoder {
    ZydisDecoder decoder;
    VECTOR(struct trie_node) nodes;
};

void length_decoder_init(struct length_decoder *lengths, unsigned bits);
void length_decoder_deinit(struct length_decoder *lengths);

// False if the bytes do not begin with a whole, valid instruction.
bool decode_length(struct length_decoder *lengths, const uint8_t *bytes, size_t size,
                   struct instruction_head *head);
// How far the target lies from the end of an instruction that has one.
int64_t head_reach(const struct instruction_head *head, const uint8_t *bytes);
