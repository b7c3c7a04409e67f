#include "pagesnoop/advice/snapshot_index.h"

#include <string.h>

enum {
    MOST_RANGES = 1 << 19 // for one list, where the facts come from a file
};

void snapshot_index_deinit(struct snapshot_index *snapshots)
{
    MAP_FOR_EACH(entry, &snapshots->processes) {
        struct process_snapshots *process = entry->value.pointer;
        free(process->snapshot);
        VECTOR_FREE(&process->mappings);
        VECTOR_FREE(&process->blocks);
        free(process);
    }
    map_deinit(&snapshots->processes);
    VECTOR_FREE_ALL(&snapshots->kept);
    resident_sum_deinit(&snapshots->resident);
    settings_deinit(&snapshots->settings);
}

// The index of the first range that ends after the address.
static size_t first_after(const snapshot_ranges *ranges, uint64_t address)
{
    return VECTOR_SEARCH(ranges, range, range->end <= address);
}

const struct snapshot_range *snapshot_ranges_within(const snapshot_ranges *ranges, uint64_t start,
                                                    uint64_t end,
                                                    const struct snapshot_range **after)
{
    *after = NULL;
    if (!ranges->count)
        return NULL;
    size_t first = first_after(ranges, start);
    size_t last = first;
    while (last < ranges->count && ranges->items[last].start < end)
        last++;
    *after = ranges->items + last;
    return ranges->items + first;
}

const struct snapshot_range *snapshot_range_at(const snapshot_ranges *ranges, uint64_t address)
{
    size_t index = first_after(ranges, address);
    return index < ranges->count && ranges->items[index].start <= address ? &ranges->items[index]
                                                                          : NULL;
}

// Puts in adjoining ranges. What they cover of the old ones is cut away and the rest stays, since
// memory that a program frees before it exits was still where its samples fell.
static void ranges_replace(snapshot_ranges *ranges, const struct snapshot_range *fresh,
                           size_t count)
{
    if (!count || ranges->count + count > MOST_RANGES)
        return;
    uint64_t start = fresh[0].start;
    uint64_t end = fresh[count - 1].end;
    VECTOR_RESERVE(ranges, count + 1);
    size_t first = first_after(ranges, start);
    size_t last = first_after(ranges, end);
    struct snapshot_range head =
        first < ranges->count ? ranges->items[first] : (struct snapshot_range){.start = start};
    size_t heads = head.start < start;
    if (last < ranges->count)
        ranges->items[last].start = max_u64(ranges->items[last].start, end);
    memmove(ranges->items + first + heads + count, ranges->items + last,
            (ranges->count - last) * sizeof(*fresh));
    ranges->count = first + heads + count + ranges->count - last;
    head.end = start;
    if (heads)
        ranges->items[first] = head;
    memcpy(ranges->items + first + heads, fresh, count * sizeof(*fresh));
}

static void add_process(struct snapshot_index *snapshots, const struct process_snapshot *snapshot)
{
    struct process_snapshots *process =
        map_record(&snapshots->processes, snapshot->process, 0, sizeof(*process));
    free(process->snapshot);
    process->snapshot = fact_copy(FACT_PROCESS_SNAPSHOT, snapshot);
}

static void add_mapping(struct snapshot_index *snapshots, const struct mapping_snapshot *mapping)
{
    struct process_snapshots *process = map_pointer(&snapshots->processes, mapping->process, 0);
    if (!process || mapping->start >= mapping->end || mapping->end > INT64_MAX ||
        mapping->huge > mapping->resident || mapping->resident > mapping->end - mapping->start)
        return;
    struct mapping_snapshot *copy = fact_copy(FACT_MAPPING_SNAPSHOT, mapping);
    VECTOR_PUSH(&snapshots->kept, copy);
    ranges_replace(
        &process->mappings,
        &(struct snapshot_range){.start = copy->start, .end = copy->end, .mapping = copy}, 1);
}

static void add_residency(struct snapshot_index *snapshots, const struct residency *residency)
{
    struct process_snapshots *process = map_pointer(&snapshots->processes, residency->process, 0);
    uint64_t size = snapshots->pmd_size;
    uint64_t address = residency->start;
    if (!process || !size || address % size || address > INT64_MAX)
        return;
    snapshot_ranges fresh = {0};
    struct block_run run;
    for (const char *text = residency->blocks; text && block_run_parse(&text, &run);) {
        if (run.count > (INT64_MAX - address) / size ||
            run.pages > size / snapshots->base_page_size)
            break;
        uint64_t end = address + run.count * size;
        VECTOR_PUSH(&fresh, (struct snapshot_range){address, end, NULL, run.state, run.pages});
        address = end;
    }
    ranges_replace(&process->blocks, fresh.items, fresh.count);
    VECTOR_FREE(&fresh);
}

static void add_header(struct snapshot_index *snapshots, const struct header *header)
{
    snapshots->is_of_code = header->is_of_code;
    if (is_power_of_two(header->base_page_size) && is_power_of_two(header->pmd_size) &&
        header->base_page_size >= KIB && header->base_page_size < header->pmd_size &&
        header->pmd_size <= 16 * GIB) {
        snapshots->base_page_size = header->base_page_size;
        snapshots->pmd_size = header->pmd_size;
    }
}

void snapshot_index_add(struct snapshot_index *snapshots, enum fact_kind kind, const void *fact)
{
    const struct setting *setting = fact;
    resident_sum_add(&snapshots->resident, kind, fact);
    if (kind == FACT_HEADER)
        add_header(snapshots, fact);
    else if (kind == FACT_SETTING && setting->name && setting->value)
        settings_set(&snapshots->settings, setting->name, setting->value);
    else if (kind == FACT_PROCESS_SNAPSHOT)
        add_process(snapshots, fact);
    else if (kind == FACT_MAPPING_SNAPSHOT)
        add_mapping(snapshots, fact);
    else if (kind == FACT_RESIDENCY)
        add_residency(snapshots, fact);
}

const struct process_snapshots *snapshot_index_process(const struct snapshot_index *snapshots,
                                                       uint64_t process)
{
    return map_pointer(&snapshots->processes, process, 0);
}

struct optional snapshot_index_holes(const struct snapshot_index *snapshots, uint64_t process,
                                     uint64_t start, uint64_t end, bool unused_too)
{
    const struct process_snapshots *known = snapshot_index_process(snapshots, process);
    if (!known || start >= end)
        return (struct optional){0};
    uint64_t described = 0;
    uint64_t holes = 0;
    const struct snapshot_range *after = NULL;
    for (const struct snapshot_range *range =
             snapshot_ranges_within(&known->blocks, start, end, &after);
         range != after; range++) {
        uint64_t size = min_u64(range->end, end) - max_u64(range->start, start);
        described += size;
        if (range->state == BLOCK_SMALL && (range->pages || unused_too))
            holes += size - size / snapshots->pmd_size * range->pages * snapshots->base_page_size;
    }
    return described == end - start ? optional_of(holes) : (struct optional){0};
}

void snapshot_index_visit(enum fact_kind kind, void *fact, void *snapshots)
{
    snapshot_index_add(snapshots, kind, fact);
}
