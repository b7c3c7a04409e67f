#include "advice/block_price.h"

// The part of the block that the mapping, or its fragments, take up.
static struct block_part part_of(const struct sampled_mapping *sampled, uint64_t address)
{
    uint64_t size = sampled->subject.snapshots->pmd_size;
    size_t i = sampled_mapping_first_block_from(sampled, address);
    if (!sampled->fragments || i == sampled->blocks.count)
        return (struct block_part){address, address + size, size};
    const struct block_heat *block = &sampled->blocks.items[i];
    return (struct block_part){block->start, block->end, block->bytes};
}

// Where no snapshot describes the block, its mappings' totals bound what it lacks.
static struct optional most_holes(const struct sampled_mapping *sampled, struct block_part part)
{
    const struct process_snapshots *process =
        snapshot_index_process(sampled->subject.snapshots, sampled->mapping->process);
    const struct snapshot_range *after = NULL;
    const struct snapshot_range *range =
        process ? snapshot_ranges_within(&process->mappings, part.start, part.end, &after) : NULL;
    uint64_t described = 0, holes = 0;
    for (; range != after; range++) {
        uint64_t overlap = min_u64(range->end, part.end) - max_u64(range->start, part.start);
        described += overlap;
        holes += min_u64(overlap,
                         range->mapping->end - range->mapping->start - range->mapping->resident);
    }
    return described >= part.bytes ? optional_of(min_u64(holes, part.bytes)) : (struct optional){0};
}

static struct optional recorded_price(const struct sampled_mapping *sampled, uint64_t address,
                                      struct block_part part)
{
    const struct mapping_snapshot *seen = sampled->subject.mapping;
    struct optional price = sampled_mapping_block_holes(sampled, address);
    if (!price.known)
        price = most_holes(sampled, part);
    // Snapshots do not say which pages a fork shares, so each block takes its part of the copies.
    if (price.known && seen && !seen->shared && seen->resident) {
        double shared = (double)min_u64(seen->multiply_mapped, seen->resident);
        price.value += saturate_u64((double)(part.bytes - min_u64(part.bytes, price.value)) *
                                    shared / (double)seen->resident);
    }
    return price;
}

struct optional block_price(const struct sampled_mapping *sampled, uint64_t address)
{
    const struct snapshot_index *snapshots = sampled->subject.snapshots;
    const struct mapping_snapshot *seen = sampled->subject.mapping;
    if (seen && seen->backing == BACKING_FILE && !seen->anonymous)
        return optional_of(0);
    struct block_part part = part_of(sampled, address);
    struct optional recorded = recorded_price(sampled, address, part);
    struct live_prices *live = snapshots->live_prices;
    return live ? live->look(live, sampled, part, recorded) : recorded;
}
