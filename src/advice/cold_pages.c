#include "pagesnoop/advice/cold_pages.h"

#include <math.h>

// Of all samples. With more in a mapping that have no address, no part of it is known to be cold.
#define MOST_ADDRESSLESS 0.01
// The same for accesses that may lie in any mapping, or that took no sample.
#define MOST_UNPLACED 0.1
// The share of all accesses that memory without a sample may still have.
#define MOST_UNSEEN 0.002

struct usage {
    struct subject subject;
    double huge_samples, addressless_samples;
    uint64_t sampled_bytes;
    uint64_t sampled_once; // blocks
};

static struct usage *usage_of(struct map *usages, const struct mapping_snapshot *mapping)
{
    union map_value *slot = map_slot(usages, mapping->process, mapping->start);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct usage));
    return slot->pointer;
}

static void add_mappings(struct map *usages, const struct snapshot_index *snapshots,
                         const struct process_snapshots *process, uint64_t pid)
{
    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct snapshot_range *range = &process->mappings.items[i];
        const struct mapping_snapshot *mapping = range->mapping;
        // Data samples say nothing of how much code is used. Shared and hugetlb memory is a
        // cache whose size somebody chose, and its worth is not in the time that it takes.
        if (!mapping->huge || mapping->shared || mapping_has_flag(mapping, "ht") ||
            mapping_has_flag(mapping, "ex") || range->start != mapping->start ||
            range->end != mapping->end)
            continue;
        usage_of(usages, mapping)->subject =
            (struct subject){snapshots, pid, process->snapshot, .mapping = mapping};
    }
}

static void add_samples(struct map *usages, const struct sampled_mapping *sampled)
{
    struct usage *usage = usage_of(usages, sampled->subject.mapping);
    for (size_t i = 0; i < sampled->blocks.count; i++) {
        const struct block_heat *block = &sampled->blocks.items[i];
        if (!block->huge && block->small.samples == block->all.samples)
            continue; // a block of unknown size may be huge, so it counts as a sampled one
        usage->huge_samples += block->all.samples;
        usage->sampled_bytes += sampled->subject.snapshots->pmd_size;
        usage->sampled_once += block->all.samples < 2;
    }
}

static void add_addressless(struct map *usages, const struct snapshot_index *snapshots,
                            const struct mapping *mapping, uint64_t samples)
{
    const struct process_snapshots *process =
        mapping ? snapshot_index_process(snapshots, mapping->process) : NULL;
    if (!process)
        return;
    const struct snapshot_range *after = NULL;
    const struct snapshot_range *range =
        snapshot_ranges_within(&process->mappings, mapping->start, mapping->end, &after);
    for (; range != after; range++)
        usage_of(usages, range->mapping)->addressless_samples += (double)samples;
}

static bool is_sizeable(double cold, double huge)
{
    return cold >= huge / 10 || cold >= (double)GIB;
}

static uint64_t cold_bytes(const struct usage *usage, double all_samples)
{
    // Blocks without a sample take about as many accesses as those with one (Good and Turing), and
    // three more samples could have fallen anywhere by chance.
    if ((double)usage->sampled_once + 3 > MOST_UNSEEN * all_samples)
        return 0;
    double huge = (double)usage->subject.mapping->huge;
    double size = (double)usage->subject.snapshots->pmd_size;
    double unsampled = huge - (double)usage->sampled_bytes;
    // Evenly spread samples would miss this much; with none at all, nothing was spread.
    double by_chance = usage->huge_samples > 0 ? huge * exp(-usage->huge_samples * size / huge) : 0;
    return is_sizeable(unsampled, huge) && unsampled >= 2 * by_chance + size
               ? saturate_u64(unsampled)
               : 0;
}

DEFINE_ORDER(largest_first, struct cold_mapping, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->subject.pid, b->subject.pid) ?: COMPARE(a->subject.mapping->start, b->subject.mapping->start))

void find_cold_mappings(const struct sampled_mappings *sampled_mappings,
                        const struct event_heat *heat, const struct catalog *catalog,
                        const struct snapshot_index *snapshots, cold_list *cold)
{
    if (heat_unplaced(heat) > MOST_UNPLACED * heat_total(heat))
        return;
    struct map usages = {0};
    MAP_FOR_EACH(entry, &snapshots->processes) {
        const struct process *process = catalog_process(catalog, entry->key);
        if (process)
            add_mappings(&usages, snapshots, entry->value.pointer, process->pid);
    }
    for (size_t i = 0; i < sampled_mappings->list.count; i++)
        if (sampled_mappings->list.items[i]->subject.mapping)
            add_samples(&usages, sampled_mappings->list.items[i]);
    MAP_FOR_EACH(entry, &heat->addressless)
        add_addressless(&usages, snapshots, catalog_mapping(catalog, entry->key),
                        entry->value.number);
    double all_huge = 0, all_cold = 0;
    MAP_FOR_EACH(entry, &usages) {
        struct usage *usage = entry->value.pointer;
        all_huge += usage->subject.mapping ? (double)usage->subject.mapping->huge : 0;
        uint64_t bytes = usage->subject.mapping ? cold_bytes(usage, heat->all.samples) : 0;
        if (bytes && usage->addressless_samples <= MOST_ADDRESSLESS * heat->all.samples)
            VECTOR_PUSH(cold, (struct cold_mapping){usage->subject, .bytes = bytes});
        free(usage);
    }
    map_deinit(&usages);
    VECTOR_FOR_EACH(mapping, cold)
        all_cold += (double)mapping->bytes;
    // The fix would take the huge pages from the hot memory too, which a crumb is not worth.
    if (!is_sizeable(all_cold, all_huge))
        cold->count = 0;
    VECTOR_SORT(cold, largest_first);
}
