#include "capture/page_lookup.h"

#include "capture/page_memory.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/pagemap.h"

#include <inttypes.h>
#include <string.h>

// How long the answer of a walk over a whole mapping is used in any case.
#define WALK_MEMORY SECOND
// Folios and nodes cost system calls for every page. They get one look in this much time, and may
// save up for this long, so that they never put the worker behind.
#define PAGE_LOOK_SPACING (25 * MICROSECOND)
#define PAGE_LOOK_SAVINGS (500 * MILLISECOND)

enum {
    MAPPING_WALK_SHARE = 200,
    KNOWN_PAGES = 256,
    // Reading the THP counters costs as much as looking at so many blocks.
    BLOCKS_A_READING = 24,
    // After so many single pages where nothing larger is to be expected, one in so many is checked.
    FOLIOS_TO_TRUST = 64,
};

struct known_page {
    uint64_t process, start, round;
    bool asked_folio, asked_node;
    int node;
    uint64_t folio_size;
};

struct page_lookup {
    const struct clock *clock;
    struct filesystems *filesystems;
    column_set columns;
    struct folio_reader folios;
    uint64_t base_page_size, pmd_size;
    bool can_query, has_multi_size_thp;
    struct map checked_ranges;
    struct known_page known_pages[KNOWN_PAGES];
    struct rate_limiter mapping_walks, page_looks;

    struct thp_changes counted;                 // as of the latest reading
    unsigned blocks_asked, blocks_asked_before; // in this round and the last
    struct page_memory memory;
};

static bool has_multi_size_thp(void)
{
    for (uint64_t size = 2 * machine_base_page_size(); size < machine_pmd_size(); size *= 2) {
        AUTO_FREE char *path = xasprintf(
            "/sys/kernel/mm/transparent_hugepage/hugepages-%" PRIu64 "kB/enabled", size / KIB);
        AUTO_FREE char *text = file_read(AT_FDCWD, path, NULL);
        if (text && !strstr(text, "[never]"))
            return true;
    }
    return false;
}

struct page_lookup *page_lookup_create(const struct clock *clock, struct filesystems *filesystems,
                                       column_set columns)
{
    struct page_lookup *lookup = xcalloc(1, sizeof(*lookup));
    lookup->clock = clock;
    lookup->filesystems = filesystems;
    folio_reader_init(&lookup->folios);
    lookup->columns = lookup->folios.fd < 0 ? columns & ~SAMPLE_BIT(SAMPLE_FOLIO_SHIFT) : columns;
    lookup->base_page_size = machine_base_page_size();
    lookup->pmd_size = machine_pmd_size();
    lookup->can_query = maps_can_query();
    lookup->has_multi_size_thp = lookup->folios.fd >= 0 && has_multi_size_thp();
    return lookup;
}

void page_lookup_destroy(struct page_lookup *lookup)
{
    folio_reader_deinit(&lookup->folios);
    map_deinit(&lookup->checked_ranges);
    free(lookup);
}

void page_lookup_keep_to_present(struct page_lookup *lookup)
{
    lookup->memory.is_of_present = true;
}

void page_lookup_begin_round(struct page_lookup *lookup, uint64_t now)
{
    lookup->memory.round = max_u64(now, lookup->memory.round + 1);
    lookup->blocks_asked_before = lookup->blocks_asked ?: lookup->blocks_asked_before;
    lookup->blocks_asked = 0;
    map_deinit(&lookup->checked_ranges);
    folio_reader_forget(&lookup->folios);
}

struct memory *page_lookup_memory(struct page_lookup *lookup, struct tracked_process *process)
{
    // The thread that we opened it through may have been the only one to have exited.
    if (process->memory && process->memory->page_sizes.tables.pagemap < 0 &&
        process->memory->page_sizes.tables.tid != process->owner.tid)
        memory_destroy(TAKE(process->memory));
    if (!process->memory)
        process->memory = memory_create(lookup->clock, process->owner.tid, lookup->can_query);
    process->memory->page_sizes.tables.tid = process->owner.tid;
    return process->memory;
}

uint64_t page_lookup_last_change(const struct page_lookup *lookup)
{
    return lookup->memory.last_change;
}

// Before the round's first look. Without a reading, anything may have changed.
static void count_block(struct page_lookup *lookup)
{
    struct page_memory *memory = &lookup->memory;
    if (lookup->blocks_asked++)
        return;
    thp_changes_update(&memory->changes, NULL, memory->round);
    if (lookup->blocks_asked_before < BLOCKS_A_READING && pagemap_can_scan())
        return;
    AUTO_FREE char *vmstat = file_read(AT_FDCWD, "/proc/vmstat", NULL);
    thp_changes_update(&lookup->counted, vmstat, memory->round);
    memory->changes = lookup->counted;
}

static struct page_size_query query_about(const struct page_lookup *lookup,
                                          const struct mapping_range *range, uint64_t address)
{
    struct page_size_query query = {.address = address, .changes = &lookup->memory.changes};
    if (range) {
        query.start = range->start;
        query.end = range->end;
        query.mapped_at = max_u64(range->replaced, range->perhaps_replaced);
    }
    return query;
}

static enum page_class read_page_class(struct page_lookup *lookup, struct tracked_process *process,
                                       const struct mapping_range *range, uint64_t address)
{
    struct page_size_query query = query_about(lookup, range, address);
    return page_class_at(&page_lookup_memory(lookup, process)->page_sizes, &query);
}

static bool is_present(const struct tracked_process *process, uint64_t address)
{
    uint64_t entry = 0;
    return pagemap_read(process->memory->page_sizes.tables.pagemap, address, &entry, 1) &&
           (entry & PAGEMAP_PRESENT);
}

static struct block_place find_block(struct page_lookup *lookup,
                                     const struct tracked_process *process,
                                     const struct mapping_range *range, uint64_t address)
{
    return page_memory_find(&lookup->memory, process->owner.serial, range,
                            address >> log2_u64(lookup->pmd_size));
}

// One leaf or one table of base pages maps a whole block, so any page answers for all of it.
static struct look look_at_block(struct page_lookup *lookup, struct tracked_process *process,
                                 const struct block_place *place, uint64_t address)
{
    struct page_memory *memory = &lookup->memory;
    if (place->block->held_at != memory->round)
        count_block(lookup);
    if (page_memory_recall(memory, place))
        return page_memory_look(memory, place);
    enum page_class page_class = read_page_class(lookup, process, place->range, address);
    if (page_class)
        page_memory_note(memory, place, page_class);
    // The last look stands in for a page that is gone, but not for one that cannot be judged.
    else if (place->block->held_at <= place->range->perhaps_replaced ||
             is_present(process, address))
        return (struct look){.time = memory->round};
    return page_memory_look(memory, place);
}

uint64_t page_lookup_size(struct page_lookup *lookup, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address)
{
    if (range->mapping->hugetlb)
        return range->mapping->page_size;
    const uint64_t sizes[] = {
        [PAGE_CLASS_BASE] = lookup->base_page_size, [PAGE_CLASS_HUGE] = lookup->pmd_size};
    struct block_place place = find_block(lookup, process, range, address);
    struct look look = look_at_block(lookup, process, &place, address);
    return look.time == lookup->memory.round ? sizes[look.page_class] : 0;
}

// Walks are rare, so the block of the surviving base shows in each round whether one still holds.
static struct look look_at_mapping(struct page_lookup *lookup, struct tracked_process *process,
                                   const struct mapping_range *range, uint64_t base, uint64_t time)
{
    struct page_memory *memory = &lookup->memory;
    struct block_place place = find_block(lookup, process, range, base);
    struct look look = look_at_block(lookup, process, &place, base);
    // The whole range is remembered as one more block.
    place = page_memory_find(memory, process->owner.serial, range, ~hash_u64(range->start));
    struct known_block *whole = place.block;
    bool is_outdated = whole->page_class && look.page_class && whole->page_class != look.page_class;
    bool is_recent =
        whole->seen_at > range->announced && whole->seen_at + WALK_MEMORY > memory->round;
    if (is_outdated || !(is_recent || page_memory_recall(memory, &place))) {
        if (!rate_limiter_allows(&lookup->mapping_walks, memory->round))
            return (struct look){0};
        uint64_t begun = lookup->clock->cpu_time();
        struct page_size_query query = query_about(lookup, range, range->start);
        page_memory_note(
            memory, &place,
            page_class_throughout(&page_lookup_memory(lookup, process)->page_sizes, &query));
        rate_limiter_charge_cpu(&lookup->mapping_walks, lookup->clock, begun, MAPPING_WALK_SHARE);
    }
    struct look walk = page_memory_look(memory, &place);
    if (walk.changed_at > time)
        return walk;
    if (look.page_class && walk.page_class == look.page_class)
        return look;
    return (struct look){.page_class = look.page_class ? PAGE_CLASS_UNKNOWN : walk.page_class,
                         .time = memory->round,
                         .is_restless = walk.is_restless};
}

static void check_mapping(struct page_lookup *lookup, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address, uint64_t time,
                          struct observation *seen)
{
    // The range that the last look at this range found, as its start and end.
    uint64_t key = range ? range->start : align_down(address, lookup->pmd_size) + 1;
    union map_value *start = map_slot(&lookup->checked_ranges, process->owner.serial * 2, key);
    const union map_value *end =
        map_find(&lookup->checked_ranges, process->owner.serial * 2 + 1, key);
    if (end && address >= start->number && address < end->number)
        return;

    struct memory *memory = page_lookup_memory(lookup, process);
    char name[PATH_MAX];
    struct vma vma = {.start = range ? range->start : address,
                      .end = range ? range->end : address + 1};
    bool urgent = !range || range->announced > memory->listed_at;
    enum maps_answer answer = memory_find_mapping(memory, address, time, urgent, &vma, name);
    start->number = vma.start;
    map_slot(&lookup->checked_ranges, process->owner.serial * 2 + 1, key)->number = vma.end;
    if (answer == MAPS_NO_ANSWER ||
        address_space_agrees(process->owner.space, address, answer == MAPS_MAPPED ? &vma : NULL))
        return;
    seen->corrects = true;
    if (answer == MAPS_MAPPED) {
        filesystems_classify(lookup->filesystems, process->owner.tid, &vma);
        vma.name = xstrdup(vma.name);
        seen->correction = xmemdup(&vma, sizeof(vma));
    }
}

static bool may_look_at_page(struct page_lookup *lookup)
{
    if (!rate_limiter_allows(&lookup->page_looks, lookup->memory.round))
        return false;
    rate_limiter_charge(&lookup->page_looks, lookup->memory.round, PAGE_LOOK_SPACING,
                        PAGE_LOOK_SAVINGS);
    return true;
}

static struct known_page *known_page(struct page_lookup *lookup,
                                     const struct tracked_process *process, uint64_t start)
{
    uint64_t serial = process->owner.serial;
    struct known_page *known = &lookup->known_pages[hash_u64(start + serial) % KNOWN_PAGES];
    if (known->round != lookup->memory.round || known->process != serial || known->start != start)
        *known = (struct known_page){
            .process = serial, .start = start, .round = lookup->memory.round, .node = -1};
    return known;
}

static uint64_t folio_size_at(struct page_lookup *lookup, struct tracked_process *process,
                              uint64_t address)
{
    struct known_page *known =
        known_page(lookup, process, align_down(address, lookup->base_page_size));
    if (!known->asked_folio && may_look_at_page(lookup)) {
        int pagemap = page_lookup_memory(lookup, process)->page_sizes.tables.pagemap;
        known->folio_size =
            folio_pages(&lookup->folios, pagemap_frame(pagemap, address)) * lookup->base_page_size;
    }
    known->asked_folio = true;
    return known->folio_size;
}

static int node_at(struct page_lookup *lookup, struct tracked_process *process, uint64_t address,
                   uint64_t page_size)
{
    struct known_page *known = known_page(lookup, process, align_down(address, page_size));
    if (!known->asked_node && may_look_at_page(lookup))
        known->node = memory_node(page_lookup_memory(lookup, process), address);
    known->asked_node = true;
    return known->node;
}

// Without multi-size THP, the only large folios in anonymous memory are huge pages, which may have
// been split into page-table entries. So a mapping that shows neither is taken to have none.
static uint64_t folio_size_in(struct page_lookup *lookup, struct tracked_process *process,
                              const struct block_place *place, uint64_t address)
{
    struct known_mapping *mapping = place->mapping;
    if (!mapping)
        return folio_size_at(lookup, process, address);
    bool may_be_large = lookup->has_multi_size_thp || mapping->has_large_folios ||
                        place->range->mapping->backing != BACKING_ANON;
    if (!may_be_large && mapping->single_folios >= FOLIOS_TO_TRUST &&
        ++mapping->single_folios % FOLIOS_TO_TRUST)
        return lookup->base_page_size;
    uint64_t size = folio_size_at(lookup, process, address);
    mapping->single_folios += size == lookup->base_page_size;
    mapping->has_large_folios |= size > lookup->base_page_size;
    return size;
}

// The size of a leaf that is sure to map exactly one folio, or 0. A file may be on a device.
static uint64_t whole_folio_size(const struct page_lookup *lookup,
                                 const struct mapping_range *range, const struct sample *sample,
                                 const struct observation *seen)
{
    if (!range || seen->corrects)
        return 0;
    const struct tracked_mapping *mapping = range->mapping;
    if (mapping->hugetlb)
        return mapping->page_size;
    bool huge = seen->look.page_class == PAGE_CLASS_HUGE ||
                sample->page_shift == log2_u64(lookup->pmd_size);
    bool in_memory = mapping->backing == BACKING_ANON || mapping->backing == BACKING_SHMEM;
    return huge && in_memory ? lookup->pmd_size : 0;
}

void page_lookup_observe(struct page_lookup *lookup, struct tracked_process *process,
                         const struct mapping_range *range, const struct sample *sample,
                         uint64_t time, struct observation *seen)
{
    uint64_t address = sample->address;
    check_mapping(lookup, process, range, address, time, seen);
    bool size_is_known =
        sample->page_shift || (range && range->mapping->hugetlb && !seen->corrects);
    seen->look.time = lookup->memory.round;
    if (sample->accuracy == ACCURACY_MAPPING) {
        if (range && !size_is_known)
            seen->look = look_at_mapping(lookup, process, range, address, time);
        return;
    }
    bool wants_folio = lookup->columns & SAMPLE_BIT(SAMPLE_FOLIO_SHIFT);
    struct block_place place = {0};
    if (range && (wants_folio || !size_is_known))
        place = find_block(lookup, process, range, address);
    if (!size_is_known && range) {
        if (seen->corrects) // nothing that is remembered may be recalled
            place.mapping->changed_at = lookup->memory.round;
        seen->look = look_at_block(lookup, process, &place, address);
    } else if (!size_is_known) {
        count_block(lookup);
        seen->look.page_class = read_page_class(lookup, process, NULL, address);
    }
    uint64_t whole = whole_folio_size(lookup, range, sample, seen);
    if (wants_folio && whole)
        place.mapping->has_large_folios = true;
    if (wants_folio)
        seen->folio_size = whole ? whole : folio_size_in(lookup, process, &place, address);
    if (lookup->columns & SAMPLE_BIT(SAMPLE_NODE))
        seen->node = 1 + node_at(lookup, process, address, whole ? whole : lookup->base_page_size);
}
