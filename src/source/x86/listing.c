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

static bool decode_length_at(const struct listing *listing, struct length_decoder *lengths,
                             size_t offset, struct instruction_head *head)
{
    const uint8_t *bytes = listing->bytes + offset;
    size_t left = listing->size - offset;
    // Zero fill would decode as `add [rax], al`, which no compiler emits.
    if (!left || (left >= 2 && !bytes[0] && !bytes[1]))
        return false;
    return decode_length(lengths, bytes, left, head);
}

static void sweep_from(struct listing *listing, struct length_decoder *lengths, size_t offset)
{
    listing->isa = &isa_x86;
    for (struct instruction_head head; decode_length_at(listing, lengths, offset, &head);
         offset += head.length) {
        size_t target = head.target_size
                            ? offset + head.length + head_reach(&head, listing->bytes + offset)
                            : SIZE_MAX;
        listing_add_instruction(listing, offset, head.length, head.flow, target);
    }
}

void listing_sweep(struct listing *listing, struct length_decoder *lengths)
{
    listing->is_function = true;
    listing_add_entry(listing, 0);
    sweep_from(listing, lengths, 0);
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

void listing_vote(struct listing *listing, struct length_decoder *lengths, size_t known,
                  bool from_start)
{
    AUTO_FREE struct vote_count *counts = xcalloc(known + 1, sizeof(*counts));
    for (size_t offset = 0; offset < known; offset++) {
        uint32_t votes = counts[offset].votes + voter_weight(listing, offset, known, from_start);
        struct instruction_head head;
        if (!votes || !decode_length_at(listing, lengths, offset, &head) ||
            offset + head.length > known)
            continue;
        struct vote_count *next = &counts[offset + head.length];
        next->votes += votes;
        if (votes > next->best_votes) {
            next->best_votes = votes;
            next->best_length = head.length;
        }
    }

    size_t first = known;
    while (counts[first].votes && counts[first].best_votes * 4 >= counts[first].votes * 3)
        first -= counts[first].best_length;
    if (from_start)
        listing_add_entry(listing, 0);
    if (follows_zero_fill(listing, first) && !counts[first].votes)
        listing_add_entry(listing, first);
    sweep_from(listing, lengths, first);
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
