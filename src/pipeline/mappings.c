#include "pipeline/mappings.h"

#include <string.h>

enum {
    FEW_MAPPINGS = 1024,
    // An object without a name in any directory is taken to be gone after so many others.
    UNMAPPINGS_TO_OUTLAST = 8192,
};

struct published_shared {
    uint64_t id;
    uint64_t key, subkey;
    uint64_t name_hash;
    unsigned mappings;
    bool is_unlinked;
    uint64_t unmapped_at; // a count of `unmappings`
};

void mappings_deinit(struct mappings *mappings)
{
    map_free_all(&mappings->shared);
}

static struct published_shared *share(struct mappings *mappings,
                                      const struct tracked_mapping *mapping)
{
    // A SysV segment's inode is its id, which repeats in every IPC namespace and among memfds.
    uint64_t key = mapping_is_sysv(mapping)
                       ? ~hash_u64(mapping->device + (mapping->ipc_namespace << 32))
                       : mapping->device;
    uint64_t name_hash = hash_bytes(basename(mapping->name), strlen(basename(mapping->name)));
    // Beside a build id, perf.data has no inode; then the path is all that there is.
    uint64_t subkey =
        mapping->device ? mapping->inode : hash_bytes(mapping->name, strlen(mapping->name));
    union map_value *slot = map_slot(&mappings->shared, key, subkey);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct published_shared));
    struct published_shared *shared = slot->pointer;
    // Once nobody maps a file, its inode may pass to another.
    if (!shared->id || (!shared->mappings && shared->name_hash != name_hash)) {
        struct shared fact = {
            .device = mapping->device, .inode = mapping->inode, .name = mapping->name};
        publish_fact(mappings->publisher, FACT_SHARED, &fact);
        *shared = (struct published_shared){fact.id, key, subkey, .name_hash = name_hash};
    }
    shared->mappings++;
    shared->is_unlinked = mapping->deleted;
    return shared;
}

static bool forget_if_gone(struct mappings *mappings, struct published_shared *shared)
{
    if (shared->mappings || !shared->is_unlinked ||
        mappings->unmappings - shared->unmapped_at < UNMAPPINGS_TO_OUTLAST)
        return false;
    publish_retirement(mappings->publisher, FACT_SHARED, shared->id);
    free(shared);
    return true;
}

static void stop_sharing(struct mappings *mappings, struct published_shared *shared)
{
    if (!shared || --shared->mappings)
        return;
    if (!mappings->keeps_shared) {
        publish_retirement(mappings->publisher, FACT_SHARED, shared->id);
        map_remove(&mappings->shared, shared->key, shared->subkey);
        free(shared);
        return;
    }
    shared->unmapped_at = ++mappings->unmappings;
    if (mappings->unmappings < mappings->next_purge)
        return;
    MAP_KEEP_IF(entry, &mappings->shared, !forget_if_gone(mappings, entry->value.pointer));
    mappings->next_purge = mappings->unmappings + FEW_MAPPINGS + mappings->shared.count / 4;
}

static struct published_mapping *track(struct mappings *mappings,
                                       const struct tracked_process *process,
                                       const struct mapping_range *range)
{
    struct tracked_mapping *mapping = range->mapping;
    struct published_mapping *published = xcalloc(1, sizeof(*published));
    published->mapping = mapping_retain(mapping);
    published->shared = mapping->shared && mapping->has_file ? share(mappings, mapping) : NULL;
    published->fact = (struct mapping){.process = process->fact.id,
                                       .start = range->start,
                                       .end = range->end,
                                       .backing = mapping->backing,
                                       .shared = published->shared ? published->shared->id : 0};
    return published;
}

struct published_mapping *mappings_sampled(struct mappings *mappings,
                                           struct tracked_process *process,
                                           const struct mapping_range *range, bool is_code)
{
    const struct tracked_mapping *mapping = range->mapping;
    struct published_mapping *published =
        map_pointer_again(&process->mappings, mapping->serial, is_code);
    if (!published) {
        if (process->mappings.count >= 2 * process->lasting_mappings + FEW_MAPPINGS)
            mappings_retire(mappings, process, false);
        published = track(mappings, process, range);
        map_slot(&process->mappings, mapping->serial, is_code)->pointer = published;
    }
    struct mapping *fact = &published->fact;
    if (fact->id && range->start >= fact->start && range->end <= fact->end &&
        fact->name == mapping->name && fact->role == mapping->role &&
        fact->hugetlb == mapping->hugetlb)
        return published;

    fact->start = min_u64(fact->start, range->start);
    fact->end = max_u64(fact->end, range->end);
    fact->offset = mapping->has_file ? fact->start + mapping->bias : 0;
    fact->name = mapping->name;
    fact->is_code = is_code;
    fact->role = mapping->role;
    fact->hugetlb = mapping->hugetlb;
    if (fact->bulk != BULK_LARGE)
        fact->bulk = fact->end - fact->start < mappings->pmd_size ? BULK_SMALL : BULK_UNKNOWN;
    publish_fact(mappings->publisher, FACT_MAPPING, fact);
    return published;
}

void mappings_set_bulk(struct mappings *mappings, struct published_mapping *published,
                       enum mapping_bulk bulk)
{
    if (bulk <= published->fact.bulk)
        return;
    published->fact.bulk = bulk;
    publish_fact(mappings->publisher, FACT_MAPPING, &published->fact);
}

void mappings_set_owner(struct mappings *mappings, struct published_mapping *published,
                        const char *owner)
{
    if (owner == published->fact.owner)
        return;
    published->fact.owner = owner;
    publish_fact(mappings->publisher, FACT_MAPPING, &published->fact);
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
    VECTOR(struct published_mapping *) retiring = {0};
    MAP_FOR_EACH(entry, &process->mappings) {
        struct published_mapping *published = entry->value.pointer;
        bool has_twin = map_find(&process->mappings, entry->key, !entry->subkey);
        if (all || published->mapping->references == 1U + has_twin)
            VECTOR_PUSH(&retiring, published);
    }
    VECTOR_FOR_EACH(item, &retiring) {
        struct published_mapping *published = *item;
        map_remove(&process->mappings, published->mapping->serial, published->fact.is_code);
        publish_retirement(mappings->publisher, FACT_MAPPING, published->fact.id);
        stop_sharing(mappings, published->shared);
        mapping_release(published->mapping);
        free(published);
    }
    VECTOR_FREE(&retiring);
    process->lasting_mappings = process->mappings.count;
}
