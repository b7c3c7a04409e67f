#include "source/x86/listing.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/source/recovery/isa.h"

#include <string.h>

// A sweep from a wrong offset falls into step within a few instructions, so every offset has a vote
// but the nearest. Many must vote, because a sweep that is out of step often ends in a constant.
enum {
    NEAREST_VOTER = 16,
    ZERO_FILL_WEIGHT = 4,
    START_WEIGHT = 64,
};

// The minimal mode gives an instruction's length and flow, and skips its operands.
static ZydisDecoder minimal_decoder(const struct listing *listing)
{
    ZydisDecoder decoder = decoder_for(listing->bits);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return decoder;
}

static bool skim(const struct listing *listing, const ZydisDecoder *decoder, size_t offset,
                 ZydisDecodedInstruction *info)
{
    const uint8_t *bytes = listing->bytes + offset;
    size_t left = listing->size - offset;
    // Zero fill would decode as `add [rax], al`, which no compiler emits.
    if (!left || (left >= 2 && !bytes[0] && !bytes[1]))
        return false;
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decoder, NULL, bytes, left, info));
}

static void sweep_from(struct listing *listing, size_t offset)
{
    listing->isa = &isa_x86;
    ZydisDecoder decoder = minimal_decoder(listing);
    for (ZydisDecodedInstruction info; skim(listing, &decoder, offset, &info);
         offset += info.length) {
        size_t target = info.raw.imm[0].is_relative ? instruction_target(&info, offset) : SIZE_MAX;
        listing_add_instruction(listing, offset, info.length, instruction_flow(&info), target);
    }
}

void listing_sweep(struct listing *listing)
{
    listing->is_function = true;
    listing_add_entry(listing, 0);
    sweep_from(listing, 0);
}

// The sweeps that arrive at one offset.
struct vote_count {
    uint32_t votes;
    uint32_t best_votes; // those that came through the most popular instruction
    uint8_t best_length;
};

// JIT compilers pad with zeros up to a method's start. No constant has this many leading zeros.
static bool follows_zero_fill(const struct listing *listing, size_t offset)
{
    static const uint8_t zeros[8];
    return offset >= sizeof(zeros) && listing->bytes[offset] &&
           !memcmp(listing->bytes + offset - sizeof(zeros), zeros, sizeof(zeros));
}

static unsigned voter_weight(const struct listing *listing, size_t offset, size_t known,
                             bool from_start)
{
    if (offset == 0 && from_start)
        return START_WEIGHT;
    if (follows_zero_fill(listing, offset))
        return ZERO_FILL_WEIGHT;
    return known - offset >= NEAREST_VOTER;
}

void listing_vote(struct listing *listing, size_t known, bool from_start)
{
    AUTO_FREE struct vote_count *counts = xcalloc(known + 1, sizeof(*counts));
    ZydisDecoder decoder = minimal_decoder(listing);
    for (size_t offset = 0; offset < known; offset++) {
        uint32_t votes = counts[offset].votes + voter_weight(listing, offset, known, from_start);
        ZydisDecodedInstruction info;
        if (!votes || !skim(listing, &decoder, offset, &info) || offset + info.length > known)
            continue;
        struct vote_count *next = &counts[offset + info.length];
        next->votes += votes;
        if (votes > next->best_votes) {
            next->best_votes = votes;
            next->best_length = info.length;
        }
    }

    size_t first = known;
    while (counts[first].votes && counts[first].best_votes * 4 >= counts[first].votes * 3)
        first -= counts[first].best_length;
    if (from_start)
        listing_add_entry(listing, 0);
    if (follows_zero_fill(listing, first) && !counts[first].votes)
        listing_add_entry(listing, first);
    sweep_from(listing, first);
}

bool listing_decode(const struct listing *listing, size_t offset, struct instruction *instruction)
{
    ZydisDecoder decoder = decoder_for(listing->bits);
    instruction->offset = offset;
    return listing_has_instruction(listing, offset) &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, listing->bytes + offset,
                                               listing->size - offset, &instruction->info,
                                               instruction->operands));
}
