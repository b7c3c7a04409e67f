#include "pagesnoop/source/recovery/listing.h"

#include "pagesnoop/source/recovery/isa.h"

enum mark {
    MARK_LENGTH = 0x0f, // 0 where no instruction is known to start
    MARK_STOPS = 0x10,  // the next instruction does not follow it
    MARK_CALLS = 0x20,
    MARK_TARGET = 0x40,
    MARK_ENTRY = 0x80,
};

enum {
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

void listing_add_instruction(struct listing *listing, size_t offset, unsigned length,
                             enum flow flow, size_t target)
{
    listing->marks[offset] |= length | (flow == FLOW_CALL ? MARK_CALLS : 0) |
                              (flow == FLOW_JUMP || flow == FLOW_AWAY ? MARK_STOPS : 0);
    if (target >= listing->size)
        return;
    if (flow == FLOW_CALL) {
        listing_add_entry(listing, target);
    } else {
        listing->marks[target] |= MARK_TARGET;
        VECTOR_PUSH(&listing->jumps, (struct jump){.from = offset, .to = target});
    }
}

void listing_add_entry(struct listing *listing, size_t offset)
{
    listing->marks[offset] |= MARK_ENTRY;
}

bool listing_has_instruction(const struct listing *listing, size_t offset)
{
    return offset < listing->size && (listing->marks[offset] & MARK_LENGTH);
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
    for (size_t length = 1; length <= min_u64(offset, MARK_LENGTH); length++)
        if ((listing->marks[offset - length] & MARK_LENGTH) == length)
            return offset - length;
    return SIZE_MAX;
}

// Compilers align jump targets with padding, which never runs if it follows a jump or a return.
static bool is_dead_padding(const struct listing *listing, size_t offset)
{
    struct instruction_summary instruction;
    for (unsigned count = 0;
         count < LONGEST_PADDING && listing->isa->summarize(listing, offset, &instruction);
         count++) {
        if (!instruction.is_padding || listing->marks[offset] & (MARK_TARGET | MARK_ENTRY))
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
