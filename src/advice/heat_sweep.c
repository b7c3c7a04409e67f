// A program that keeps mapping and unmapping small buffers reuses their addresses. None of them
// could have held a huge page, so one mapping can stand for all that had the same place.
#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/base/cleanup.h"

#include <string.h>

static bool has_few_pages(const struct map *page_counts, uint64_t holder, unsigned entries)
{
    const union map_value *count = map_find(page_counts, holder, 0);
    return !count || count->number <= entries;
}

// Returns the mapping of each block that may be merged, and NULL for the others.
static const struct mapping **find_mergeable(const struct event_heat *heat,
                                             const struct sweep *sweep)
{
    AUTO(map_deinit) struct map page_counts = {0};
    MAP_FOR_EACH(page, &heat->pages)
        map_slot(&page_counts, page->key, 0)->number++;
    const struct mapping **mergeable =
        (const struct mapping **)xcalloc(heat->blocks.count, sizeof(*mergeable));
    for (size_t i = 0; i < heat->blocks.count; i++) {
        const struct mapping *mapping =
            catalog_mapping(sweep->catalog, heat->blocks.items[i].mapping);
        if (!mapping || !sweep_has_ended(sweep, FACT_MAPPING, mapping->id) || mapping->hugetlb ||
            mapping->end - mapping->start >= sweep->catalog->header->pmd_size)
            continue;
        if (!mapping->shared || (sweep_has_ended(sweep, FACT_SHARED, mapping->shared) &&
                                 has_few_pages(&page_counts, mapping_holder(mapping),
                                               tlb_entries(sweep->catalog->header->is_of_code))))
            mergeable[i] = mapping;
    }
    return mergeable;
}

static bool had_same_place(const struct mapping *a, const struct mapping *b)
{
    return a->process == b->process && a->start == b->start && a->end == b->end &&
           !a->shared == !b->shared && a->backing == b->backing && a->role == b->role &&
           !strcmp(a->name, b->name);
}

static void merge_block(struct block_heat *into, const struct block_heat *block)
{
    amount_add(&into->all, block->all);
    amount_add(&into->small, block->small);
    amount_add(&into->unsized, block->unsized);
    amount_add(&into->missing, block->missing);
    for (int fold = 0; fold < FOLDS; fold++)
        into->folds[fold] += block->folds[fold];
    page_counts_add(&into->ended_pages, block->ended_pages);
    into->huge |= block->huge;
}

// Returns each block's new index.
static uint32_t *merge_blocks(struct event_heat *heat, const struct mapping **mergeable,
                              const struct catalog *catalog)
{
    uint32_t *indexes = xcalloc(heat->blocks.count, sizeof(*indexes)), kept = 0;
    AUTO(map_deinit) struct map places = {0}; // (a hash, the block) to an index plus 1
    for (size_t i = 0; i < heat->blocks.count; i++) {
        const struct mapping *mapping = mergeable[i];
        struct block_heat block = heat->blocks.items[i];
        uint64_t *first = &(uint64_t){0};
        if (mapping) {
            uint64_t place =
                hash_u64(hash_u64(hash_u64(mapping->process) + mapping->start) + mapping->end);
            first = &map_slot(&places, place + hash_bytes(mapping->name, strlen(mapping->name)),
                              block.address / catalog->header->pmd_size)
                         ->number;
        }
        if (*first &&
            had_same_place(mapping,
                           catalog_mapping(catalog, heat->blocks.items[*first - 1].mapping))) {
            indexes[i] = (uint32_t)*first - 1;
            merge_block(&heat->blocks.items[indexes[i]], &block);
        } else {
            indexes[i] = kept;
            heat->blocks.items[kept++] = block;
            *first = kept;
        }
    }
    heat->blocks.count = kept;
    return indexes;
}

static void sweep_event(struct event_heat *heat, struct sweep *sweep)
{
    const struct mapping **mergeable = find_mergeable(heat, sweep);
    AUTO_FREE uint32_t *indexes = merge_blocks(heat, mergeable, sweep->catalog);
    MAP_FOR_EACH(page, &heat->pages) {
        uint64_t index = page->value.number >> 32;
        uint32_t samples = (uint32_t)page->value.number;
        page->value.number = (uint64_t)indexes[index] << 32 | samples;
        if (!mergeable[index] || !mergeable[index]->shared)
            continue;
        page_counts_add(&heat->blocks.items[indexes[index]].ended_pages,
                        (struct page_counts){1, samples == 1, samples == 2});
        page->value.number = 0;
    }
    free((void *)mergeable);
    MAP_KEEP_IF(page, &heat->pages, page->value.number);
    MAP_KEEP_IF(entry, &heat->block_index, !sweep_has_ended(sweep, FACT_MAPPING, entry->key));
    MAP_FOR_EACH(entry, &heat->block_index)
        entry->value.number = indexes[entry->value.number - 1] + 1;

    VECTOR_FOR_EACH(block, &heat->blocks)
        sweep_keep(sweep, FACT_MAPPING, block->mapping);
    MAP_FOR_EACH(entry, &heat->addressless)
        sweep_keep(sweep, FACT_MAPPING, entry->key);
    sweep->work += heat->blocks.count + heat->pages.count;
}

void heat_sweep(struct heat *heat, struct sweep *sweep)
{
    VECTOR_FOR_EACH(event, &heat->events)
        sweep_event(event, sweep);
}
