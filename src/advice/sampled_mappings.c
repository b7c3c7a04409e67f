#include "pagesnoop/advice/sampled_mappings.h"

#include <string.h>

enum {
    MOST_SHARERS_ASKED = 32,
    MOST_BLOCKS_ASKED = 1 << 20,
    LEAST_FRAGMENT_PAGES = 16, // most tiny mappings go unsampled, so each stands for several
    FRAGMENT_BLOCKS = 4,       // in a smaller mapping, the ends are too large a part to ignore
    FRAGMENT_REACH = 512       // blocks
};

struct builder {
    struct sampled_mappings *sampled_mappings;
    const struct catalog *catalog;
    const struct snapshot_index *snapshots;
    struct map by_location;  // (process, start) to a sampled mapping
    struct map fragments;    // (hash of the owner and name, neighbourhood) to a sampled mapping
    struct map counted;      // the fragments that are in some `small_bytes`, by (mapping, start)
    struct map samples;      // (sampled mapping, mapping) to a count
    struct map first_sharer; // a shared id to its first index in `shared`, and their count
};

// Where samples are, or would be, in one process.
struct location {
    const struct mapping *mapping;
    uint64_t address;
    const struct snapshot_range *range;
};

static uint64_t pid_of(const struct catalog *catalog, const struct mapping *mapping)
{
    const struct process *process = catalog_process(catalog, mapping->process);
    return process ? process->pid : 0;
}

static int by_object(const void *a, const void *b, void *catalog)
{
    const struct mapping *left = *(const struct mapping *const *)a;
    const struct mapping *right = *(const struct mapping *const *)b;
    int order = COMPARE(left->shared, right->shared);
    order = order ? order : COMPARE(pid_of(catalog, left), pid_of(catalog, right));
    return order ? order : COMPARE(left->start, right->start);
}

static void list_sharers(struct builder *builder, const struct event_heat *heat)
{
    struct sampled_mappings *sampled_mappings = builder->sampled_mappings;
    struct map seen = {0};
    for (size_t i = 0; i < heat->blocks.count; i++) {
        const struct mapping *mapping =
            catalog_mapping(builder->catalog, heat->blocks.items[i].mapping);
        if (mapping && mapping->shared && !map_slot(&seen, mapping->id, 0)->number++)
            VECTOR_PUSH(&sampled_mappings->shared, mapping);
    }
    map_deinit(&seen);
    if (sampled_mappings->shared.count)
        qsort_r((void *)sampled_mappings->shared.items, sampled_mappings->shared.count,
                sizeof(*sampled_mappings->shared.items), by_object, (void *)builder->catalog);
    for (size_t i = 0; i < sampled_mappings->shared.count; i++) {
        uint64_t *entry =
            &map_slot(&builder->first_sharer, sampled_mappings->shared.items[i]->shared, 0)->number;
        *entry = (*entry ? *entry : (uint64_t)i << 32) + 1;
    }
}

static const struct mapping *const *sharers_of(const struct builder *builder,
                                               const struct mapping *mapping, size_t *count)
{
    const union map_value *entry = map_find(&builder->first_sharer, mapping->shared, 0);
    *count = entry ? (uint32_t)entry->number : 0;
    return entry ? builder->sampled_mappings->shared.items + (entry->number >> 32) : NULL;
}

// The address at which `to` has the byte that `from` has at `address`.
static bool translate(const struct mapping *from, uint64_t address, const struct mapping *to,
                      uint64_t *translated)
{
    *translated = address + MAPPING_BIAS(from) - MAPPING_BIAS(to);
    return *translated >= to->start && *translated < to->end;
}

// What a mapping gained after its last snapshot has the flags of the part next to it.
static const struct snapshot_range *grown_from(const struct process_snapshots *process,
                                               const struct mapping *mapping, uint64_t address,
                                               uint64_t least_size)
{
    const struct snapshot_range *after = NULL;
    const struct snapshot_range *first =
        snapshot_ranges_within(&process->mappings, mapping->start, mapping->end, &after);
    if (first == after)
        return NULL;
    const struct snapshot_range *range = address < first->start     ? first
                                         : address >= after[-1].end ? after - 1
                                                                    : NULL;
    return range && range->end - range->start >= least_size ? range : NULL;
}

static const struct snapshot_range *described_at(const struct snapshot_index *snapshots,
                                                 const struct mapping *mapping, uint64_t address)
{
    const struct process_snapshots *process = snapshot_index_process(snapshots, mapping->process);
    if (!process)
        return NULL;
    const struct snapshot_range *range = snapshot_range_at(&process->mappings, address);
    if (!range)
        range = grown_from(process, mapping, address, snapshots->pmd_size);
    // An address can have been reused for something else between the sample and the snapshot.
    bool same = range && range->mapping->shared == (mapping->shared != 0) &&
                (!mapping->backing || range->mapping->backing == mapping->backing);
    return same ? range : NULL;
}

static struct location locate(const struct builder *builder, const struct mapping *mapping,
                              uint64_t address)
{
    size_t count = 0;
    const struct mapping *const *sharers = sharers_of(builder, mapping, &count);
    struct location fallback = {0};
    for (size_t i = 0; i < count; i++) {
        struct location location = {.mapping = sharers[i]};
        if (!translate(mapping, address, location.mapping, &location.address))
            continue;
        location.range = described_at(builder->snapshots, location.mapping, location.address);
        if (location.range)
            return location;
        if (!fallback.mapping)
            fallback = location;
    }
    return fallback.mapping ? fallback
                            : (struct location){mapping, address,
                                                described_at(builder->snapshots, mapping, address)};
}

static struct snapshot_range extent_of(const struct location *location)
{
    return location->range ? *location->range
                           : (struct snapshot_range){.start = location->mapping->start,
                                                     .end = location->mapping->end};
}

static void describe(struct sampled_mapping *sampled, const struct builder *builder,
                     const struct location *location)
{
    const struct mapping *mapping = location->mapping;
    sampled->mapping = mapping;
    sampled->subject.snapshots = builder->snapshots;
    sampled->subject.pid = pid_of(builder->catalog, mapping);
    if (location->range) {
        sampled->subject.process =
            snapshot_index_process(builder->snapshots, mapping->process)->snapshot;
        sampled->subject.mapping = location->range->mapping;
    }
    sampled->reasons = subject_reasons(&sampled->subject);
}

static struct sampled_mapping *create_sampled_mapping(const struct builder *builder)
{
    struct sampled_mapping *sampled = xcalloc(1, sizeof(*sampled));
    VECTOR_PUSH(&builder->sampled_mappings->list, sampled);
    return sampled;
}

// A snapshot of one process does not show how much of a shared object is in use.
static uint64_t small_bytes_of(const struct location *location)
{
    struct snapshot_range extent = extent_of(location);
    const struct mapping_snapshot *seen = extent.mapping;
    if (!seen)
        return extent.end - extent.start;
    return (seen->shared ? seen->end - seen->start : seen->resident) - seen->huge;
}

static void take_in(struct sampled_mapping *sampled, uint64_t start, uint64_t end)
{
    uint64_t before = sampled->end - sampled->start;
    sampled->start = min_u64(sampled->start, start);
    sampled->end = max_u64(sampled->end, end);
    if (!sampled->fragments)
        sampled->small_bytes += sampled->end - sampled->start - before;
}

static struct sampled_mapping *whole_mapping_for(struct builder *builder,
                                                 const struct location *location, uint64_t block)
{
    const struct mapping *mapping = location->mapping;
    struct snapshot_range extent = extent_of(location);
    union map_value *slot = location->range
                                ? map_slot(&builder->by_location, mapping->process, extent.start)
                                : map_slot(&builder->by_location, 0, mapping->id);
    struct sampled_mapping *sampled = slot->pointer;
    if (!sampled) {
        sampled = slot->pointer = create_sampled_mapping(builder);
        describe(sampled, builder, location);
        sampled->start = extent.start;
        sampled->end = extent.end;
        sampled->small_bytes = small_bytes_of(location);
        sampled->sharers = sharers_of(builder, mapping, &sampled->sharer_count);
    }
    if (location->address < sampled->start || location->address >= sampled->end)
        take_in(sampled, max_u64(block, mapping->start),
                min_u64(block + builder->snapshots->pmd_size, mapping->end));
    return sampled;
}

static struct sampled_mapping *fragments_for(struct builder *builder,
                                             const struct location *location, uint64_t block)
{
    const struct mapping *mapping = location->mapping;
    uint64_t size = builder->snapshots->pmd_size;
    uint64_t family = hash_u64(mapping->process) ^ hash_bytes(mapping->name, strlen(mapping->name));
    union map_value *slot = map_slot(&builder->fragments, family, block / size / FRAGMENT_REACH);
    struct sampled_mapping *sampled = slot->pointer;
    if (!sampled) {
        sampled = slot->pointer = create_sampled_mapping(builder);
        sampled->fragments = true;
        sampled->start = sampled->end = block;
    }
    // Snapshots leave out the smallest mappings, so any that they do describe speaks for the rest.
    if (!sampled->mapping || (location->range && !sampled->subject.mapping)) {
        describe(sampled, builder, location);
        sampled->reasons &= ~(BECAUSE_OF_HISTORY | BECAUSE(UNKNOWN));
        if (!(sampled->reasons & BECAUSE(SMALL_SEGMENT)))
            sampled->reasons |= BECAUSE(UNALIGNED);
    }
    if (location->range && location->range->mapping->guarded && !location->range->mapping->role)
        sampled->reasons |= BECAUSE(GUARD_REGIONS);
    take_in(sampled, block, block + size);
    if (!map_slot(&builder->counted, mapping->id, extent_of(location).start)->number++)
        sampled->small_bytes += max_u64(small_bytes_of(location),
                                        LEAST_FRAGMENT_PAGES * builder->snapshots->base_page_size);
    return sampled;
}

static bool is_fragment(const struct location *location, uint64_t block, uint64_t size)
{
    struct snapshot_range extent = extent_of(location);
    return !location->mapping->hugetlb && extent.end - extent.start < FRAGMENT_BLOCKS * size &&
           location->address >= extent.start && location->address < extent.end &&
           (block < extent.start || block + size > extent.end);
}

// Several mappings can have had the addresses of one that a snapshot describes. The most sampled
// gives it its name and owner.
static void elect_mapping(struct builder *builder, struct sampled_mapping *sampled,
                          const struct mapping *mapping, double samples)
{
    if (mapping->shared || sampled->mapping->shared || sampled->fragments)
        return;
    uint64_t count = map_slot(&builder->samples, (uintptr_t)sampled, mapping->id)->number +=
        (uint64_t)samples;
    if (count > map_number(&builder->samples, (uintptr_t)sampled, sampled->mapping->id))
        sampled->mapping = mapping;
}

static void add_block(struct builder *builder, struct block_heat block)
{
    const struct mapping *mapping = catalog_mapping(builder->catalog, block.mapping);
    if (!mapping || block.address < mapping->start || block.address >= mapping->end ||
        mapping->end > INT64_MAX)
        return;
    struct location location = locate(builder, mapping, block.address);
    uint64_t size = builder->snapshots->pmd_size;
    block.address = align_down(location.address, size);
    struct sampled_mapping *sampled = is_fragment(&location, block.address, size)
                                          ? fragments_for(builder, &location, block.address)
                                          : whole_mapping_for(builder, &location, block.address);
    struct snapshot_range extent = extent_of(&location);
    block.start = sampled->fragments ? max_u64(block.address, extent.start) : block.address;
    block.end = min_u64(block.address + size, sampled->fragments ? extent.end : UINT64_MAX);
    block.bytes = block.end - block.start;
    VECTOR_PUSH(&sampled->blocks, block);
    elect_mapping(builder, sampled, mapping, block.all.samples);
    page_counts_add(&sampled->pages, block.pages);
    amount_add(&sampled->all, block.all);
    amount_add(&sampled->small, block.small);
    amount_add(&sampled->missing, block.missing);
}

DEFINE_ORDER(by_block, struct block_heat, COMPARE(a->address, b->address))

static void merge_blocks(struct sampled_mapping *sampled)
{
    VECTOR_SORT(&sampled->blocks, by_block);
    size_t kept = 0;
    VECTOR_FOR_EACH(block, &sampled->blocks) {
        struct block_heat *last = kept ? &sampled->blocks.items[kept - 1] : NULL;
        if (!last || last->address != block->address) {
            sampled->blocks.items[kept++] = *block;
            continue;
        }
        amount_add(&last->all, block->all);
        amount_add(&last->small, block->small);
        amount_add(&last->unsized, block->unsized);
        amount_add(&last->missing, block->missing);
        for (int fold = 0; fold < FOLDS; fold++)
            last->folds[fold] += block->folds[fold];
        last->huge = last->huge || block->huge;
        last->start = min_u64(last->start, block->start);
        last->end = max_u64(last->end, block->end);
        last->bytes = min_u64(last->bytes + block->bytes, last->end - last->start);
    }
    sampled->blocks.count = kept;
}

DEFINE_ORDER(by_location, struct sampled_mapping *,
             COMPARE((*a)->subject.pid, (*b)->subject.pid) ?: COMPARE((*a)->start, (*b)->start))

// Among those that fill a block, and only if they take most of the samples: the kernel merges a
// library's statics with anonymous neighbours.
static const struct symbol *hottest_variable(const struct sampled_mapping *sampled,
                                             const struct catalog *catalog)
{
    AUTO(map_deinit) struct map samples = {0};
    uint64_t best = 0, most = 0, named = 0;
    VECTOR_FOR_EACH(block, &sampled->blocks) {
        const struct symbol *variable = catalog_symbol(catalog, block->variable);
        if (!variable || variable->size < sampled->subject.snapshots->pmd_size)
            continue;
        named += (uint64_t)block->all.samples;
        uint64_t own = map_slot(&samples, block->variable, 0)->number +=
            (uint64_t)block->all.samples;
        best = own > most ? block->variable : best;
        most = max_u64(most, own);
    }
    return 2 * (double)named > sampled->all.samples ? catalog_symbol(catalog, best) : NULL;
}

void sampled_mappings_init(struct sampled_mappings *sampled_mappings, const struct event_heat *heat,
                           const struct catalog *catalog, const struct snapshot_index *snapshots)
{
    *sampled_mappings = (struct sampled_mappings){0};
    struct builder builder = {
        .sampled_mappings = sampled_mappings, .catalog = catalog, .snapshots = snapshots};
    list_sharers(&builder, heat);
    for (size_t i = 0; i < heat->blocks.count; i++)
        add_block(&builder, heat->blocks.items[i]);
    VECTOR_FOR_EACH(sampled, &sampled_mappings->list) {
        merge_blocks(*sampled);
        (*sampled)->subject.variable = hottest_variable(*sampled, catalog);
    }
    VECTOR_SORT(&sampled_mappings->list, by_location);
    map_deinit(&builder.by_location);
    map_deinit(&builder.fragments);
    map_deinit(&builder.counted);
    map_deinit(&builder.samples);
    map_deinit(&builder.first_sharer);
}

void sampled_mappings_deinit(struct sampled_mappings *sampled_mappings)
{
    VECTOR_FOR_EACH(sampled, &sampled_mappings->list) {
        VECTOR_FREE(&(*sampled)->blocks);
        free(*sampled);
    }
    VECTOR_FREE(&sampled_mappings->list);
    VECTOR_FREE(&sampled_mappings->shared);
}

size_t sampled_mapping_first_block_from(const struct sampled_mapping *sampled, uint64_t address)
{
    return VECTOR_SEARCH(&sampled->blocks, block, block->address < address);
}

static const struct snapshot_range *block_range(const struct snapshot_index *snapshots,
                                                const struct mapping *mapping, uint64_t address)
{
    const struct process_snapshots *process = snapshot_index_process(snapshots, mapping->process);
    return process ? snapshot_range_at(&process->blocks, address) : NULL;
}

static uint64_t fullness(const struct snapshot_range *range)
{
    return range->state == BLOCK_SMALL ? range->pages : UINT64_MAX;
}

const struct snapshot_range *sampled_mapping_block(const struct sampled_mapping *sampled,
                                                   uint64_t address)
{
    const struct snapshot_index *snapshots = sampled->subject.snapshots;
    if (!sampled->subject.mapping || sampled->fragments)
        return NULL;
    const struct snapshot_range *best = block_range(snapshots, sampled->mapping, address);
    for (size_t i = 0; best && i < min_u64(sampled->sharer_count, MOST_SHARERS_ASKED); i++) {
        uint64_t there = 0;
        const struct snapshot_range *range =
            translate(sampled->mapping, address, sampled->sharers[i], &there)
                ? block_range(snapshots, sampled->sharers[i], there)
                : NULL;
        if (range && fullness(range) > fullness(best))
            best = range;
    }
    return best;
}

struct optional sampled_mapping_block_holes(const struct sampled_mapping *sampled, uint64_t address)
{
    const struct snapshot_index *snapshots = sampled->subject.snapshots;
    const struct snapshot_range *range = sampled_mapping_block(sampled, address);
    if (!range)
        return (struct optional){0};
    return optional_of(range->state == BLOCK_SMALL
                           ? snapshots->pmd_size - range->pages * snapshots->base_page_size
                           : 0);
}

struct optional sampled_mapping_holes(const struct sampled_mapping *sampled)
{
    const struct snapshot_index *snapshots = sampled->subject.snapshots;
    const struct mapping_snapshot *seen = sampled->subject.mapping;
    if (!seen || sampled->fragments)
        return (struct optional){0};
    uint64_t start = align_up(max_u64(sampled->start, seen->start), snapshots->pmd_size);
    uint64_t end = align_down(min_u64(sampled->end, seen->end), snapshots->pmd_size);
    if (!seen->shared || start >= end || (end - start) / snapshots->pmd_size > MOST_BLOCKS_ASKED)
        return snapshot_index_holes(snapshots, seen->process, start, end, seen->shared);
    uint64_t holes = 0;
    for (uint64_t address = start; address < end; address += snapshots->pmd_size) {
        struct optional more = sampled_mapping_block_holes(sampled, address);
        if (!more.known)
            return more;
        holes += more.value;
    }
    return optional_of(holes);
}
