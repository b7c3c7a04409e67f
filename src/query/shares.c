#include "pagesnoop/query/shares.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/query/memory_space.h"

// Of a block, for a wide mapping that is known only to have less resident.
enum {
    ASSUMED_PART = 32
};

struct group_part {
    uint64_t event;
    struct huge_share user;
};

// The mappings of one shared object; or the like pieces of one process, since an allocator may take
// a large heap in small pieces. Its key is the space and, for pieces, the hash of their name.
struct share_group {
    uint64_t bytes; // it is large from a PMD size on
    VECTOR(struct group_part) parts;
};

static void group_destroy(struct share_group *group)
{
    VECTOR_FREE(&group->parts);
    free(group);
}

void shares_deinit(struct shares *shares)
{
    map_free_all(&shares->mappings);
    map_free_all(&shares->events);
    MAP_FOR_EACH(entry, &shares->groups)
        group_destroy(entry->value.pointer);
    map_deinit(&shares->groups);
}

struct mapping_share *shares_of_mapping(struct shares *shares, uint64_t event, uint64_t mapping)
{
    return map_record(&shares->mappings, event, mapping, sizeof(struct mapping_share));
}

struct event_share *shares_of_event(struct shares *shares, uint64_t event)
{
    return map_record(&shares->events, event, 0, sizeof(struct event_share));
}

static struct share_group *group_at(struct shares *shares, uint64_t space, uint64_t name_hash)
{
    return map_record(&shares->groups, space, name_hash, sizeof(struct share_group));
}

static void add_share(struct huge_share *sum, const struct huge_share *part)
{
    sum->huge += part->huge;
    sum->base += part->base;
    sum->unknown += part->unknown;
}

static void add_part(struct share_group *group, uint64_t event, const struct huge_share *user)
{
    VECTOR_FOR_EACH(part, &group->parts) {
        if (part->event == event) {
            add_share(&part->user, user);
            return;
        }
    }
    VECTOR_PUSH(&group->parts, (struct group_part){event, *user});
}

static bool is_large(const struct mapping *mapping, const struct header *header)
{
    if (mapping->bulk == BULK_UNKNOWN)
        return mapping->end - mapping->start >= header->pmd_size;
    return mapping->bulk == BULK_LARGE;
}

static bool is_piece(const struct mapping *mapping)
{
    return mapping->backing == BACKING_ANON && !mapping->role &&
           starts_with(mapping->name, "[anon");
}

// One pass over the mappings that have ended, which without a sweep is all of them.
struct settling {
    struct shares *sums;
    const struct catalog *catalog;
    const struct sweep *sweep;
    struct map large; // the private mappings that are large by themselves
};

static bool has_ended(const struct settling *settling, uint64_t mapping)
{
    return !settling->sweep || sweep_has_ended(settling->sweep, FACT_MAPPING, mapping);
}

static void note_large(struct settling *settling, const struct mapping *mapping)
{
    if (mapping && mapping->shared)
        group_at(settling->sums, SPACE_SHARED | mapping->shared, 0)->bytes =
            settling->catalog->header->pmd_size;
    else if (mapping)
        map_slot(&settling->large, mapping->id, 0);
}

static void settle_share(struct settling *settling, uint64_t event, const struct mapping *mapping,
                         const struct mapping_share *share)
{
    struct event_share *sum = shares_of_event(settling->sums, event);
    sum->samples += share->samples;
    sum->unsized += share->unsized;
    add_share(&sum->all, &share->user);
    evidence_add(&sum->evidence, &share->evidence);
    if (!mapping)
        return;
    if (mapping->shared) {
        add_part(group_at(settling->sums, SPACE_SHARED | mapping->shared, 0), event, &share->user);
    } else if (map_find(&settling->large, mapping->id, 0)) {
        add_share(&sum->large, &share->user);
    } else if (is_piece(mapping)) {
        struct share_group *group =
            group_at(settling->sums, mapping->process, hash_text(mapping->name));
        uint64_t extent = mapping->end - mapping->start,
                 block = settling->catalog->header->pmd_size;
        group->bytes += extent < block ? extent : block / ASSUMED_PART;
        add_part(group, event, &share->user);
    }
}

// Returns whether the group has ended, and is then destroyed.
static bool settle_group(const struct settling *settling, uint64_t space, struct share_group *group)
{
    if (settling->sweep && !sweep_space_has_ended(settling->sweep, space))
        return false;
    VECTOR_FOR_EACH(part, &group->parts)
        if (group->bytes >= settling->catalog->header->pmd_size)
            add_share(&shares_of_event(settling->sums, part->event)->large, &part->user);
    group_destroy(group);
    return true;
}

static void settle(const struct map *mappings, struct settling settling)
{
    const struct catalog *catalog = settling.catalog;
    MAP_FOR_EACH(entry, &catalog->described)
        if (entry->key == FACT_MAPPING && is_large(entry->value.pointer, catalog->header) &&
            has_ended(&settling, entry->subkey))
            note_large(&settling, entry->value.pointer);
    MAP_FOR_EACH(entry, mappings)
        if (((const struct mapping_share *)entry->value.pointer)->has_pmd &&
            has_ended(&settling, entry->subkey))
            note_large(&settling, catalog_mapping(catalog, entry->subkey));
    MAP_FOR_EACH(entry, mappings)
        if (has_ended(&settling, entry->subkey))
            settle_share(&settling, entry->key, catalog_mapping(catalog, entry->subkey),
                         entry->value.pointer);
    MAP_KEEP_IF(entry, &settling.sums->groups,
                !settle_group(&settling, entry->key, entry->value.pointer));
    map_deinit(&settling.large);
}

void shares_sweep(struct shares *shares, struct sweep *sweep)
{
    settle(&shares->mappings,
           (struct settling){.sums = shares, .catalog = sweep->catalog, .sweep = sweep});
    MAP_FOR_EACH(entry, &shares->mappings)
        if (sweep_has_ended(sweep, FACT_MAPPING, entry->subkey))
            free(TAKE(entry->value.pointer));
    MAP_KEEP_IF(entry, &shares->mappings, entry->value.pointer);
    sweep->work += shares->mappings.count + shares->groups.count;
}

struct map shares_by_event(const struct shares *shares, const struct catalog *catalog)
{
    AUTO(shares_deinit) struct shares sums = {0};
    MAP_FOR_EACH(entry, &shares->events)
        *shares_of_event(&sums, entry->key) = *(const struct event_share *)entry->value.pointer;
    map_reserve(&sums.groups, shares->groups.count);
    MAP_FOR_EACH(entry, &shares->groups) {
        const struct share_group *group = entry->value.pointer;
        struct share_group *copy = group_at(&sums, entry->key, entry->subkey);
        copy->bytes = group->bytes;
        VECTOR_FOR_EACH(part, &group->parts)
            VECTOR_PUSH(&copy->parts, *part);
    }
    settle(&shares->mappings, (struct settling){.sums = &sums, .catalog = catalog});
    struct map events = sums.events;
    sums.events = (struct map){0};
    return events;
}
