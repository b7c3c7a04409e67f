#include "pagesnoop/analysis/tracts.h"

#include <string.h>

enum {
    MOST_SHARERS_ASKED = 32,
    MOST_BLOCKS_ASKED = 1 << 20,
    LEAST_FRAGMENT_PAGES = 16, // most tiny mappings go unsampled, so each stands for several
    FRAGMENT_BLOCKS = 4,       // in a smaller mapping, the ends are too large a part to ignore
    FRAGMENT_REACH = 512       // blocks
};

struct builder {
    struct tracts *tracts;
    const struct catalog *catalog;
    const struct evidence *evidence;
    struct map by_place;     // (process, start) to a tract
    struct map fragments;    // (hash of the owner and name, neighbourhood) to a tract
    struct map counted;      // the fragments that are in some `small_bytes`, by (mapping, start)
    struct map first_sharer; // a shared id to its first index in tracts->shared, and their count
};

// Where samples are, or would be, in one process.
struct place {
    const struct mapping *mapping;
    uint64_t address;
    const struct span *span;
};

static uint64_t pid_of(const struct catalog *catalog, const struct mapping *mapping)
{
    const struct process *process = catalog_process(catalog, mapping->process);
    return process ? process->pid : 0;
}

static int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_object(const void *a, const void *b, void *catalog)
{
    const struct mapping *left = *(const struct mapping *const *)a;
    const struct mapping *right = *(const struct mapping *const *)b;
    int order = compare_u64(left->shared, right->shared);
    order = order ? order : compare_u64(pid_of(catalog, left), pid_of(catalog, right));
    return order ? order : compare_u64(left->start, right->start);
}

static void list_sharers(struct builder *builder, const struct event_heat *heat)
{
    struct tracts *tracts = builder->tracts;
    struct map seen = {0};
    for (size_t i = 0; i < heat->blocks.count; i++) {
        const struct mapping *mapping =
            catalog_mapping(builder->catalog, heat->blocks.items[i].mapping);
        if (mapping && mapping->shared && !map_slot(&seen, mapping->id, 0)->number++)
            VECTOR_PUSH(&tracts->shared, mapping);
    }
    map_deinit(&seen);
    if (tracts->shared.count)
        qsort_r((void *)tracts->shared.items, tracts->shared.count, sizeof(*tracts->shared.items),
                by_object, (void *)builder->catalog);
    for (size_t i = 0; i < tracts->shared.count; i++) {
        uint64_t *entry =
            &map_slot(&builder->first_sharer, tracts->shared.items[i]->shared, 0)->number;
        *entry = (*entry ? *entry : (uint64_t)i << 32) + 1;
    }
}

static const struct mapping *const *sharers_of(const struct builder *builder,
                                               const struct mapping *mapping, size_t *count)
{
    const union map_value *entry = map_find(&builder->first_sharer, mapping->shared, 0);
    *count = entry ? (uint32_t)entry->number : 0;
    return entry ? builder->tracts->shared.items + (entry->number >> 32) : NULL;
}

// The address at which `to` has the byte that `from` has at `address`.
static bool translate(const struct mapping *from, uint64_t address, const struct mapping *to,
                      uint64_t *translated)
{
    *translated = address - from->start + from->offset - to->offset + to->start;
    return *translated >= to->start && *translated < to->end;
}

// What a mapping gained after its last snapshot has the flags of the part next to it.
static const struct span *grown_from(const struct process_evidence *process,
                                     const struct mapping *mapping, uint64_t address,
                                     uint64_t least_size)
{
    const struct span *after = NULL;
    const struct span *first =
        spans_within(&process->mappings, mapping->start, mapping->end, &after);
    if (first == after)
        return NULL;
    const struct span *span = address < first->start     ? first
                              : address >= after[-1].end ? after - 1
                                                         : NULL;
    return span && span->end - span->start >= least_size ? span : NULL;
}

static const struct span *described_at(const struct evidence *evidence,
                                       const struct mapping *mapping, uint64_t address)
{
    const struct process_evidence *process = evidence_process(evidence, mapping->process);
    if (!process)
        return NULL;
    const struct span *span = span_at(&process->mappings, address);
    if (!span)
        span = grown_from(process, mapping, address, evidence->pmd_size);
    // An address can have been reused for something else between the sample and the snapshot.
    bool same = span && span->mapping->shared == (mapping->shared != 0) &&
                (!mapping->backing || span->mapping->backing == mapping->backing);
    return same ? span : NULL;
}

static struct place find_place(const struct builder *builder, const struct mapping *mapping,
                               uint64_t address)
{
    size_t count = 0;
    const struct mapping *const *sharers = sharers_of(builder, mapping, &count);
    struct place fallback = {0};
    for (size_t i = 0; i < count; i++) {
        struct place place = {.mapping = sharers[i]};
        if (!translate(mapping, address, place.mapping, &place.address))
            continue;
        place.span = described_at(builder->evidence, place.mapping, place.address);
        if (place.span)
            return place;
        if (!fallback.mapping)
            fallback = place;
    }
    return fallback.mapping ? fallback
                            : (struct place){mapping, address,
                                             described_at(builder->evidence, mapping, address)};
}

static struct span extent_of(const struct place *place)
{
    return place->span ? *place->span
                       : (struct span){.start = place->mapping->start, .end = place->mapping->end};
}

static struct tract *create_tract(const struct builder *builder, const struct place *place)
{
    const struct mapping *mapping = place->mapping;
    struct tract *tract = xcalloc(1, sizeof(*tract));
    tract->mapping = mapping;
    tract->subject.evidence = builder->evidence;
    tract->subject.pid = pid_of(builder->catalog, mapping);
    if (place->span) {
        tract->subject.process = evidence_process(builder->evidence, mapping->process)->snapshot;
        tract->subject.mapping = place->span->mapping;
    }
    tract->reasons = subject_reasons(&tract->subject);
    VECTOR_PUSH(&builder->tracts->list, tract);
    return tract;
}

// A snapshot of one process does not show how much of a shared object is in use.
static uint64_t small_bytes_of(const struct place *place)
{
    struct span extent = extent_of(place);
    const struct mapping_snapshot *seen = extent.mapping;
    if (!seen)
        return extent.end - extent.start;
    return (seen->shared ? seen->end - seen->start : seen->resident) - seen->huge;
}

static void take_in(struct tract *tract, uint64_t start, uint64_t end)
{
    uint64_t before = tract->end - tract->start;
    tract->start = min_u64(tract->start, start);
    tract->end = max_u64(tract->end, end);
    if (!tract->fragments)
        tract->small_bytes += tract->end - tract->start - before;
}

static struct tract *mapping_tract(struct builder *builder, const struct place *place,
                                   uint64_t block)
{
    const struct mapping *mapping = place->mapping;
    struct span extent = extent_of(place);
    union map_value *slot = place->span
                                ? map_slot(&builder->by_place, mapping->process, extent.start)
                                : map_slot(&builder->by_place, 0, mapping->id);
    struct tract *tract = slot->pointer;
    if (!tract) {
        tract = slot->pointer = create_tract(builder, place);
        tract->start = extent.start;
        tract->end = extent.end;
        tract->small_bytes = small_bytes_of(place);
        tract->sharers = sharers_of(builder, mapping, &tract->sharer_count);
    }
    if (place->address < tract->start || place->address >= tract->end)
        take_in(tract, max_u64(block, mapping->start),
                min_u64(block + builder->evidence->pmd_size, mapping->end));
    return tract;
}

static struct tract *fragment_tract(struct builder *builder, const struct place *place,
                                    uint64_t block)
{
    const struct mapping *mapping = place->mapping;
    uint64_t size = builder->evidence->pmd_size;
    uint64_t family = hash_u64(mapping->process) ^ hash_bytes(mapping->name, strlen(mapping->name));
    union map_value *slot = map_slot(&builder->fragments, family, block / size / FRAGMENT_REACH);
    struct tract *tract = slot->pointer;
    if (!tract) {
        tract = slot->pointer = create_tract(builder, place);
        tract->fragments = true;
        tract->start = tract->end = block;
        tract->reasons &= ~(BECAUSE(ELIGIBLE) | BECAUSE(UNKNOWN));
        tract->reasons |= BECAUSE(UNALIGNED);
    }
    take_in(tract, block, block + size);
    if (!map_slot(&builder->counted, mapping->id, extent_of(place).start)->number++)
        tract->small_bytes += max_u64(small_bytes_of(place),
                                      LEAST_FRAGMENT_PAGES * builder->evidence->base_page_size);
    return tract;
}

static bool is_fragment(const struct place *place, uint64_t block, uint64_t size)
{
    struct span extent = extent_of(place);
    return !place->mapping->hugetlb && extent.end - extent.start < FRAGMENT_BLOCKS * size &&
           place->address >= extent.start && place->address < extent.end &&
           (block < extent.start || block + size > extent.end);
}

static void add_block(struct builder *builder, struct block_heat block)
{
    const struct mapping *mapping = catalog_mapping(builder->catalog, block.mapping);
    if (!mapping || block.address < mapping->start || block.address >= mapping->end ||
        mapping->end > INT64_MAX)
        return;
    struct place place = find_place(builder, mapping, block.address);
    uint64_t size = builder->evidence->pmd_size;
    block.address = align_down(place.address, size);
    struct tract *tract = is_fragment(&place, block.address, size)
                              ? fragment_tract(builder, &place, block.address)
                              : mapping_tract(builder, &place, block.address);
    VECTOR_PUSH(&tract->blocks, block);
    amount_add(&tract->all, block.all);
    amount_add(&tract->small, block.small);
    amount_add(&tract->missing, block.missing);
}

static int by_block(const void *a, const void *b)
{
    return compare_u64(((const struct block_heat *)a)->address,
                       ((const struct block_heat *)b)->address);
}

static void merge_blocks(struct tract *tract)
{
    VECTOR_SORT(&tract->blocks, by_block);
    size_t kept = 0;
    VECTOR_FOR_EACH(block, &tract->blocks) {
        struct block_heat *last = kept ? &tract->blocks.items[kept - 1] : NULL;
        if (!last || last->address != block->address) {
            tract->blocks.items[kept++] = *block;
            continue;
        }
        amount_add(&last->all, block->all);
        amount_add(&last->small, block->small);
        amount_add(&last->unsized, block->unsized);
        amount_add(&last->missing, block->missing);
        last->huge = last->huge || block->huge;
    }
    tract->blocks.count = kept;
}

static int by_place(const void *a, const void *b)
{
    const struct tract *left = *(struct tract *const *)a;
    const struct tract *right = *(struct tract *const *)b;
    int order = compare_u64(left->subject.pid, right->subject.pid);
    return order ? order : compare_u64(left->start, right->start);
}

void tracts_init(struct tracts *tracts, const struct event_heat *heat,
                 const struct catalog *catalog, const struct evidence *evidence)
{
    *tracts = (struct tracts){0};
    struct builder builder = {.tracts = tracts, .catalog = catalog, .evidence = evidence};
    list_sharers(&builder, heat);
    for (size_t i = 0; i < heat->blocks.count; i++)
        add_block(&builder, heat->blocks.items[i]);
    VECTOR_FOR_EACH(tract, &tracts->list)
        merge_blocks(*tract);
    VECTOR_SORT(&tracts->list, by_place);
    map_deinit(&builder.by_place);
    map_deinit(&builder.fragments);
    map_deinit(&builder.counted);
    map_deinit(&builder.first_sharer);
}

void tracts_deinit(struct tracts *tracts)
{
    VECTOR_FOR_EACH(tract, &tracts->list) {
        VECTOR_FREE(&(*tract)->blocks);
        free(*tract);
    }
    VECTOR_FREE(&tracts->list);
    VECTOR_FREE(&tracts->shared);
}

size_t tract_first_block_from(const struct tract *tract, uint64_t address)
{
    size_t low = 0;
    for (size_t high = tract->blocks.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (tract->blocks.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct span *block_span(const struct evidence *evidence, const struct mapping *mapping,
                                     uint64_t address)
{
    const struct process_evidence *process = evidence_process(evidence, mapping->process);
    return process ? span_at(&process->blocks, address) : NULL;
}

static uint64_t fullness(const struct span *span)
{
    return span->state == BLOCK_SMALL ? span->pages : UINT64_MAX;
}

const struct span *tract_block_span(const struct tract *tract, uint64_t address)
{
    const struct evidence *evidence = tract->subject.evidence;
    if (!tract->subject.mapping || tract->fragments)
        return NULL;
    const struct span *best = block_span(evidence, tract->mapping, address);
    for (size_t i = 0; best && i < min_u64(tract->sharer_count, MOST_SHARERS_ASKED); i++) {
        uint64_t there = 0;
        const struct span *span = translate(tract->mapping, address, tract->sharers[i], &there)
                                      ? block_span(evidence, tract->sharers[i], there)
                                      : NULL;
        if (span && fullness(span) > fullness(best))
            best = span;
    }
    return best;
}

struct optional tract_block_holes(const struct tract *tract, uint64_t address)
{
    const struct evidence *evidence = tract->subject.evidence;
    const struct span *span = tract_block_span(tract, address);
    if (!span)
        return (struct optional){0};
    return optional_of(span->state == BLOCK_SMALL
                           ? evidence->pmd_size - span->pages * evidence->base_page_size
                           : 0);
}

struct optional tract_holes(const struct tract *tract)
{
    const struct evidence *evidence = tract->subject.evidence;
    const struct mapping_snapshot *seen = tract->subject.mapping;
    if (!seen || tract->fragments)
        return (struct optional){0};
    uint64_t start = align_up(max_u64(tract->start, seen->start), evidence->pmd_size);
    uint64_t end = align_down(min_u64(tract->end, seen->end), evidence->pmd_size);
    if (!seen->shared || start >= end || (end - start) / evidence->pmd_size > MOST_BLOCKS_ASKED)
        return evidence_holes(evidence, seen->process, start, end, seen->shared);
    uint64_t holes = 0;
    for (uint64_t address = start; address < end; address += evidence->pmd_size) {
        struct optional more = tract_block_holes(tract, address);
        if (!more.known)
            return more;
        holes += more.value;
    }
    return optional_of(holes);
}
