#include "pagesnoop/model/resident_sum.h"

#include "pagesnoop/base/alloc.h"

struct counted_process {
    uint64_t largest, resident;
    bool is_near_largest; // in its latest snapshot, which then counts
};

// A shared object, or the pages of a private mapping that a fork shares. Sizes are bytes.
struct common {
    bool is_object;
    uint64_t size;
    struct optional held; // by the object itself
    struct map parts;     // (process, start) to what is resident there
};

void resident_sum_deinit(struct resident_sum *sum)
{
    MAP_FOR_EACH(entry, &sum->commons)
        map_deinit(&((struct common *)entry->value.pointer)->parts);
    map_free_all(&sum->commons);
    map_free_all(&sum->processes);
}

static void add_process(struct resident_sum *sum, const struct process_snapshot *snapshot)
{
    void **slot = &map_slot(&sum->processes, snapshot->process, 0)->pointer;
    struct counted_process *process = *slot = *slot ?: xcalloc(1, sizeof(*process));
    process->largest = max_u64(process->largest, snapshot->resident);
    process->is_near_largest = snapshot->resident >= process->largest - process->largest / 16;
    if (process->is_near_largest)
        process->resident =
            snapshot->resident - min_u64(snapshot->resident, snapshot->others_share);
}

// Relatives have their private mappings at the same addresses.
static void add_mapping(struct resident_sum *sum, const struct mapping_snapshot *mapping)
{
    const struct counted_process *process = map_pointer(&sum->processes, mapping->process, 0);
    uint64_t part = mapping->shared ? mapping->resident : mapping->multiply_mapped;
    uint64_t key = mapping->inode, subkey = key || mapping->shared
                                                ? hash_u64(mapping->device) ^ mapping->offset
                                                : mapping->start;
    if (!process || !process->is_near_largest || (!part && !map_find(&sum->commons, key, subkey)))
        return;
    void **slot = &map_slot(&sum->commons, key, subkey)->pointer;
    struct common *common = *slot = *slot ?: xcalloc(1, sizeof(*common));
    common->is_object = mapping->shared;
    if (mapping->object_bytes.known)
        common->held = optional_of(max_u64(common->held.value, mapping->object_bytes.value));
    common->size = max_u64(common->size, mapping->end - mapping->start);
    map_slot(&common->parts, mapping->process, mapping->start)->number = part;
}

void resident_sum_add(struct resident_sum *sum, enum fact_kind kind, const void *fact)
{
    if (kind == FACT_PROCESS_SNAPSHOT)
        add_process(sum, fact);
    else if (kind == FACT_MAPPING_SNAPSHOT)
        add_mapping(sum, fact);
}

struct resident_bounds resident_sum_total(const struct resident_sum *sum)
{
    uint64_t all = 0, in_common = 0;
    struct resident_bounds once = {0};
    MAP_FOR_EACH(entry, &sum->processes)
        all += ((const struct counted_process *)entry->value.pointer)->resident;
    MAP_FOR_EACH(entry, &sum->commons) {
        const struct common *common = entry->value.pointer;
        uint64_t parts = 0, largest = 0;
        MAP_FOR_EACH(part, &common->parts) {
            parts += part->value.number;
            largest = max_u64(largest, part->value.number);
        }
        in_common += parts;
        largest = max_u64(largest, min_u64(common->held.value, common->size));
        once.least += largest;
        once.most +=
            common->is_object && !common->held.known ? min_u64(parts, common->size) : largest;
    }
    uint64_t own = all - min_u64(all, in_common);
    return (struct resident_bounds){own + once.least, own + once.most};
}
