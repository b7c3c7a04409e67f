#include "capture/page_memory.h"

#define LONGEST_MEMORY (4 * SECOND)
#define RESTLESS_TIME SECOND

enum {
    SPOT_CHECKS = 2, // for each mapping and round
    // Of 64 looks. A few blocks change in any heap, and a promotion changes none to base pages.
    MANY_CHANGES = 4,
};

struct block_place page_memory_find(struct page_memory *memory, uint64_t process,
                                    const struct mapping_range *range, uint64_t number)
{
    uint64_t offset = hash_u64(process), serial = range->mapping->serial;
    struct known_block *block = &memory->blocks[(offset + number) % KNOWN_BLOCKS];
    if (block->process != process || block->number != number || block->seen_at <= range->replaced)
        *block = (struct known_block){.process = process, .number = number};

    struct known_mapping *mapping = &memory->mappings[(offset + serial) % KNOWN_MAPPINGS];
    if (mapping->process != process || mapping->serial != serial)
        *mapping = (struct known_mapping){.process = process, .serial = serial};
    if (mapping->round != memory->round) {
        mapping->round = memory->round;
        mapping->checks = 0;
    }
    return (struct block_place){block, mapping, range};
}

static void hold(const struct page_memory *memory, const struct block_place *place,
                 enum page_class page_class)
{
    struct known_block *block = place->block;
    block->earlier_at = block->page_class ? block->held_at : 0;
    block->page_class = page_class;
    block->held_at = memory->round;
}

// When something last happened that could have changed the block.
static uint64_t last_threat(const struct page_memory *memory, const struct block_place *place)
{
    const uint64_t *times = memory->changes.times;
    uint64_t counted = place->block->page_class == PAGE_CLASS_HUGE
                           ? max_u64(times[THP_DEMOTION], times[THP_RELEASE])
                           : max_u64(times[THP_COLLAPSE], times[THP_HUGE_FAULT]);
    return max_u64(max_u64(counted, place->mapping->changed_at), place->range->announced + 1);
}

bool page_memory_recall(struct page_memory *memory, const struct block_place *place)
{
    const struct known_block *block = place->block;
    const struct known_mapping *mapping = place->mapping;
    if (block->held_at == memory->round)
        return true;
    if (!block->page_class || mapping->checks < SPOT_CHECKS || mapping->to_base ||
        mapping->to_huge || block->seen_at < last_threat(memory, place) ||
        block->seen_at + LONGEST_MEMORY < memory->round)
        return false;
    hold(memory, place, block->page_class);
    return true;
}

void page_memory_note(struct page_memory *memory, const struct block_place *place,
                      enum page_class page_class)
{
    struct known_block *block = place->block;
    struct known_mapping *mapping = place->mapping;
    bool changed = block->page_class && block->page_class != page_class;
    hold(memory, place, page_class);
    block->seen_at = memory->round;
    if (changed)
        block->changed_at = memory->round;
    if (!block->earlier_at || !page_class)
        return;
    mapping->checks += !changed;
    mapping->to_base = mapping->to_base << 1 | (changed && page_class == PAGE_CLASS_BASE);
    mapping->to_huge = mapping->to_huge << 1 | (changed && page_class == PAGE_CLASS_HUGE);
    if (changed)
        memory->last_change = mapping->changed_at = memory->round;
    if (mapping->to_base &&
        __builtin_popcountll(mapping->to_base | mapping->to_huge) >= MANY_CHANGES)
        mapping->restless_until = memory->round + RESTLESS_TIME;
}

struct look page_memory_look(const struct page_memory *memory, const struct block_place *place)
{
    const struct known_block *block = place->block;
    if (memory->is_of_present)
        return (struct look){.page_class = block->page_class,
                             .time = block->held_at,
                             .earlier_time = block->page_class ? block->held_at : 0};
    return (struct look){.page_class = block->page_class,
                         .time = block->held_at,
                         .earlier_time = block->earlier_at,
                         .changed_at = block->changed_at,
                         .is_restless = memory->round < place->mapping->restless_until};
}
