#include "pagesnoop/capture/mappings.h"

#include <string.h>

struct tracked_shared {
    uint64_t id;
    uint64_t key, subkey;
    uint64_t name_hash;
    unsigned mappings;
};

void mappings_deinit(struct mappings *mappings)
{
    MAP_FOR_EACH(entry, &mappings->shared)
        free(entry->value.pointer);
    map_deinit(&mappings->shared);
}

static struct tracked_shared *share(struct mappings *mappings, const struct region *region)
{
    // A SysV segment's inode is its id, which repeats in every IPC namespace and among memfds.
    uint64_t key = region_is_sysv(region)
                       ? ~hash_u64(region->device + (region->ipc_namespace << 32))
                       : region->device;
    uint64_t name_hash = hash_bytes(basename(region->name), strlen(basename(region->name)));
    // Beside a build id, perf.data has no inode; then the path is all that there is.
    uint64_t subkey =
        region->device ? region->inode : hash_bytes(region->name, strlen(region->name));
    union map_value *slot = map_slot(&mappings->shared, key, subkey);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct tracked_shared));
    struct tracked_shared *shared = slot->pointer;
    // Once nobody maps a file, its inode may pass to another.
    if (!shared->id || (!shared->mappings && shared->name_hash != name_hash)) {
        struct shared fact = {
            .device = region->device, .inode = region->inode, .name = region->name};
        publish_fact(mappings->publisher, FACT_SHARED, &fact);
        *shared = (struct tracked_shared){fact.id, key, subkey, name_hash, 0};
    }
    shared->mappings++;
    return shared;
}

// A recording keeps the id, so that a later process on the same object joins its row.
static void stop_sharing(struct mappings *mappings, struct tracked_shared *shared)
{
    if (!shared || --shared->mappings || !mappings->publisher->sink->retire)
        return;
    publish_retirement(mappings->publisher, FACT_SHARED, shared->id);
    map_remove(&mappings->shared, shared->key, shared->subkey);
    free(shared);
}

static struct tracked_mapping *track(struct mappings *mappings,
                                     const struct tracked_process *process, const struct area *area)
{
    struct region *region = area->region;
    struct tracked_mapping *mapping = xcalloc(1, sizeof(*mapping));
    mapping->region = region_retain(region);
    mapping->shared = region->shared && region->has_file ? share(mappings, region) : NULL;
    mapping->fact = (struct mapping){.process = process->fact.id,
                                     .start = area->start,
                                     .end = area->end,
                                     .backing = region->backing,
                                     .shared = mapping->shared ? mapping->shared->id : 0};
    return mapping;
}

struct tracked_mapping *mappings_sampled(struct mappings *mappings, struct tracked_process *process,
                                         const struct area *area)
{
    const struct region *region = area->region;
    struct tracked_mapping *mapping = map_pointer_again(&process->mappings, region->serial, 0);
    if (!mapping)
        map_slot(&process->mappings, region->serial, 0)->pointer = mapping =
            track(mappings, process, area);
    struct mapping *fact = &mapping->fact;
    if (fact->id && area->start >= fact->start && area->end <= fact->end &&
        fact->name == region->name && fact->role == region->role &&
        fact->hugetlb == region->hugetlb)
        return mapping;

    fact->start = min_u64(fact->start, area->start);
    fact->end = max_u64(fact->end, area->end);
    fact->offset = region->has_file ? fact->start + region->bias : 0;
    fact->name = region->name;
    fact->role = region->role;
    fact->hugetlb = region->hugetlb;
    if (fact->bulk != BULK_LARGE)
        fact->bulk = fact->end - fact->start < mappings->pmd_size ? BULK_SMALL : BULK_UNKNOWN;
    publish_fact(mappings->publisher, FACT_MAPPING, fact);
    return mapping;
}

void mappings_set_bulk(struct mappings *mappings, struct tracked_mapping *mapping,
                       enum mapping_bulk bulk)
{
    if (bulk <= mapping->fact.bulk)
        return;
    mapping->fact.bulk = bulk;
    publish_fact(mappings->publisher, FACT_MAPPING, &mapping->fact);
}

uint64_t mappings_kernel(struct mappings *mappings)
{
    if (!mappings->kernel_id) {
        struct mapping fact = {.start = UINT64_C(1) << 63,
                               .end = UINT64_MAX,
                               .name = "[kernel]",
                               .backing = BACKING_KERNEL};
        publish_fact(mappings->publisher, FACT_MAPPING, &fact);
        mappings->kernel_id = fact.id;
    }
    return mappings->kernel_id;
}

void mappings_retire(struct mappings *mappings, struct tracked_process *process, bool all)
{
    VECTOR(struct tracked_mapping *) retiring = {0};
    MAP_FOR_EACH(entry, &process->mappings) {
        struct tracked_mapping *mapping = entry->value.pointer;
        if (all || mapping->region->references == 1)
            VECTOR_PUSH(&retiring, mapping);
    }
    VECTOR_FOR_EACH(item, &retiring) {
        struct tracked_mapping *mapping = *item;
        map_remove(&process->mappings, mapping->region->serial, 0);
        publish_retirement(mappings->publisher, FACT_MAPPING, mapping->fact.id);
        stop_sharing(mappings, mapping->shared);
        region_release(mapping->region);
        free(mapping);
    }
    VECTOR_FREE(&retiring);
}
