#include "pagesnoop/source/x86/listing.h"

#include "pagesnoop/base/cleanup.h"

#include <string.h>

enum mark {
    MARK_LENGTH = 0x0f, // 0 where no instruction is known to start
    MARK_STOPS = 0x10,  // the next instruction does not follow it
    MARK_CALLS = 0x20,
    MARK_TARGET = 0x40,
    MARK_ENTRY = 0x80,
};

// A sweep from a wrong offset falls into step within a few instructions, so a vote counts for more
// the further back it starts. The near ones serve where data lies shortly before the code.
enum {
    FAR_VOTERS = 16,
    FAR_WEIGHT = 4,
    NEAR_VOTERS_FROM = 64,
    NEAR_VOTERS_TO = 16,
    START_WEIGHT = 64,
    LONGEST_PADDING = 64, // instructions
};

struct listing *listing_create(const void *bytes, size_t size, unsigned bits)
{
    struct listing *listing = xmalloc(sizeof(*listing));
    *listing = (struct listing){
        .bytes = xmemdup(bytes, size), .marks = xcalloc(size + 1, 1), .size = size, .bits = bits};
    return listing;
}

void listing_destroy(struct listing *listing)
{
    if (!listing)
        return;
    free(listing->bytes);
    free(listing->marks);
    VECTOR_FREE(&listing->jumps);
    free(listing);
}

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

static void mark_instruction(struct listing *listing, size_t offset,
                             const struct instruction_head *head)
{
    enum flow flow = head->flow;
    listing->marks[offset] |= head->length | (flow == FLOW_CALL ? MARK_CALLS : 0) |
                              (flow == FLOW_JUMP || flow == FLOW_AWAY ? MARK_STOPS : 0);
    if (!head->target_size)
        return;
    size_t target = offset + head->length + head_reach(head, listing->bytes + offset);
    if (target >= listing->size)
        return;
    if (flow == FLOW_CALL) {
        listing->marks[target] |= MARK_ENTRY;
    } else {
        listing->marks[target] |= MARK_TARGET;
        VECTOR_PUSH(&listing->jumps, (struct jump){.from = offset, .to = target});
    }
}

static void sweep_from(struct listing *listing, struct length_decoder *lengths, size_t offset)
{
    for (struct instruction_head head; decode_length_at(listing, lengths, offset, &head);
         offset += head.length)
        mark_instruction(listing, offset, &head);
}

void listing_sweep(struct listing *listing, struct length_decoder *lengths)
{
    listing->is_function = true;
    listing->marks[0] |= MARK_ENTRY;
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
    size_t distance = known - offset;
    if (offset == 0 && from_start)
        return START_WEIGHT;
    if (follows_zero_fill(listing, offset))
        return FAR_WEIGHT;
    if (distance > NEAR_VOTERS_FROM)
        return offset < FAR_VOTERS ? FAR_WEIGHT : 0;
    return distance >= NEAR_VOTERS_TO;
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
        listing->marks[0] |= MARK_ENTRY;
    if (follows_zero_fill(listing, first) && !counts[first].votes)
        listing->marks[first] |= MARK_ENTRY;
    sweep_from(listing, lengths, first);
}

bool listing_has_instruction(const struct listing *listing, size_t offset)
{
    return offset < listing->size && (listing->marks[offset] & MARK_LENGTH);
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

static void add_predecessor(struct predecessors *found, size_t offset)
{
    if (found->count < MOST_PREDECESSORS)
        found->offsets[found->count++] = offset;
    else
        found->incomplete = true;
}

// The offset of the instruction that ends at `offset`, or SIZE_MAX if none is known to.
static size_t neighbour_before(const struct listing *listing, size_t offset)
{
    for (size_t length = 1; length <= min_u64(offset, ZYDIS_MAX_INSTRUCTION_LENGTH); length++)
        if ((listing->marks[offset - length] & MARK_LENGTH) == length)
            return offset - length;
    return SIZE_MAX;
}

// Compilers align jump targets with padding, which never runs if it follows a jump or a return.
static bool is_dead_padding(const struct listing *listing, size_t offset)
{
    struct instruction instruction;
    for (unsigned count = 0;
         count < LONGEST_PADDING && listing_decode(listing, offset, &instruction); count++) {
        if (!instruction_is_padding(&instruction) ||
            listing->marks[offset] & (MARK_TARGET | MARK_ENTRY))
            return false;
        offset = neighbour_before(listing, offset);
        if (offset != SIZE_MAX && listing->marks[offset] & MARK_STOPS)
            return true;
    }
    return false;
}

void listing_predecessors(const struct listing *listing, size_t offset, struct predecessors *found)
{
    *found = (struct predecessors){.called = listing->marks[offset] & MARK_ENTRY};
    bool is_target = listing->marks[offset] & MARK_TARGET;
    size_t neighbour = neighbour_before(listing, offset);
    if (neighbour == SIZE_MAX) {
        found->incomplete = !found->called;
    } else if (!(listing->marks[neighbour] & MARK_STOPS) &&
               !(is_target && is_dead_padding(listing, neighbour))) {
        if (listing->marks[neighbour] & MARK_CALLS)
            found->called = true;
        else
            add_predecessor(found, neighbour);
    }
    for (size_t i = 0; is_target && i < listing->jumps.count; i++)
        if (listing->jumps.items[i].to == offset)
            add_predecessor(found, listing->jumps.items[i].from);
}
