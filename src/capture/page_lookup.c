#include "capture/page_lookup.h"

#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/pagemap.h"

// How long a block's leaf stands in for a page that has since been unmapped.
#define PAGE_CLASS_MEMORY (250 * MILLISECOND)
// How long the answer of a walk over a whole mapping is used at most.
#define WALK_MEMORY SECOND
// mremap, MADV_DONTNEED, collapses and splits leave no record. Where a mapping's pages keep
// changing size, a look counts only if another agreed with it this shortly before the sample.
#define NEAREST_LOOK (25 * MILLISECOND)
#define CHANGE_MEMORY SECOND
// Folios and nodes cost system calls for every page. They get one look in this much time, and may
// save up for this long, so that they never put the worker behind.
#define PAGE_LOOK_SPACING (25 * MICROSECOND)
#define PAGE_LOOK_SAVINGS (500 * MILLISECOND)

enum {
    MAPPING_WALK_SHARE = 200,
    KNOWN_CLASSES = 4096,
    KNOWN_PAGES = 256,
    KNOWN_MAPPINGS = 256,
    // Of 64 looks. A few blocks change in any heap, and a promotion changes none to base pages.
    MANY_CHANGES = 4,
};

struct known_class {
    uint64_t process, start;
    uint64_t round, seen_at;
    enum page_class page_class;
    // The look before that one.
    uint64_t earlier_at;
    enum page_class earlier_class;
    bool is_counted; // in its mapping's changes
};

// The latest repeated looks at one mapping's blocks, a bit each: those that found it changed.
struct size_changes {
    uint64_t mapping;
    uint64_t to_base, to_huge;
    uint64_t changing_until;
};

struct known_page {
    uint64_t process, start, round;
    bool asked_folio, asked_node;
    int node;
    uint64_t folio_size;
};

struct page_lookup {
    struct filesystems *filesystems;
    column_set columns;
    struct folio_reader folios;
    uint64_t base_page_size, pmd_size;
    bool can_query;
    uint64_t round, round_start, last_change;
    struct map checked_ranges;
    struct known_class known_classes[KNOWN_CLASSES];
    struct known_page known_pages[KNOWN_PAGES];
    struct size_changes changes[KNOWN_MAPPINGS];
    struct rate_limiter mapping_walks, page_looks;
};

struct page_lookup *page_lookup_create(struct filesystems *filesystems, column_set columns)
{
    struct page_lookup *lookup = xcalloc(1, sizeof(*lookup));
    lookup->filesystems = filesystems;
    lookup->columns = columns;
    folio_reader_init(&lookup->folios);
    lookup->base_page_size = machine_base_page_size();
    lookup->pmd_size = machine_pmd_size();
    lookup->can_query = maps_can_query();
    return lookup;
}

void page_lookup_destroy(struct page_lookup *lookup)
{
    folio_reader_deinit(&lookup->folios);
    map_deinit(&lookup->checked_ranges);
    free(lookup);
}

void page_lookup_begin_round(struct page_lookup *lookup)
{
    lookup->round++;
    lookup->round_start = clock_now();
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
        process->memory = memory_create(process->owner.tid, lookup->pmd_size, lookup->can_query);
    process->memory->page_sizes.tables.tid = process->owner.tid;
    return process->memory;
}

// Keyed by a block's start, or by a mapping's start plus 1.
static struct known_class *known_class(struct page_lookup *lookup,
                                       const struct tracked_process *process, uint64_t start)
{
    struct known_class *known =
        &lookup->known_classes[hash_u64(start + (process->owner.serial << 48)) % KNOWN_CLASSES];
    if (known->process != process->owner.serial || known->start != start)
        *known = (struct known_class){.process = process->owner.serial, .start = start};
    return known;
}

static struct page_size_query query_about(const struct page_lookup *lookup,
                                          const struct mapping_range *range, uint64_t address)
{
    struct page_size_query query = {.address = address, .since = lookup->round_start};
    if (range) {
        query.start = range->start;
        query.end = range->end;
        query.mapped_at = max_u64(range->replaced, range->perhaps_replaced);
    }
    return query;
}

uint64_t page_lookup_last_change(const struct page_lookup *lookup)
{
    return lookup->last_change;
}

static void remember_page_class(const struct page_lookup *lookup, struct known_class *known,
                                enum page_class page_class)
{
    if (known->round != lookup->round) {
        known->earlier_class = known->page_class;
        known->earlier_at = known->seen_at;
        known->is_counted = false;
    }
    known->page_class = page_class;
    known->round = lookup->round;
    known->seen_at = lookup->round_start;
}

// Whether the page may have had another size at `time` than the latest look at it found.
static bool may_be_stale(struct page_lookup *lookup, const struct mapping_range *range,
                         struct known_class *look, uint64_t time)
{
    bool is_repeated = look->earlier_class && look->earlier_at > range->replaced;
    bool changed = is_repeated && look->earlier_class != look->page_class;
    struct size_changes *changes = &lookup->changes[range->mapping->serial % KNOWN_MAPPINGS];
    if (changed && changes->mapping != range->mapping->serial)
        *changes = (struct size_changes){.mapping = range->mapping->serial};
    if (changes->mapping != range->mapping->serial)
        return false;
    if (is_repeated && !look->is_counted) {
        look->is_counted = true;
        changes->to_base = changes->to_base << 1 | (changed && look->page_class == PAGE_CLASS_BASE);
        changes->to_huge = changes->to_huge << 1 | (changed && look->page_class == PAGE_CLASS_HUGE);
        if (changed)
            lookup->last_change = lookup->round_start;
    }
    bool came_after = look->seen_at > time;
    uint64_t before = came_after ? is_repeated * look->earlier_at : look->seen_at;
    if (changes->to_base &&
        __builtin_popcountll(changes->to_base | changes->to_huge) >= MANY_CHANGES)
        changes->changing_until = lookup->round_start + CHANGE_MEMORY;
    bool keeps_changing = time < changes->changing_until;
    return (changed && came_after) ||
           (keeps_changing && (!came_after || before + NEAREST_LOOK < time));
}

// One leaf or one table of base pages maps a whole block, so any page answers for all of it.
static enum page_class page_class_of_block(struct page_lookup *lookup,
                                           struct tracked_process *process,
                                           const struct mapping_range *range, uint64_t address)
{
    struct known_class *known = known_class(lookup, process, align_down(address, lookup->pmd_size));
    if (known->round == lookup->round)
        return known->page_class;
    struct page_size_query query = query_about(lookup, range, address);
    enum page_class page_class =
        page_class_at(&page_lookup_memory(lookup, process)->page_sizes, &query);
    if (page_class)
        remember_page_class(lookup, known, page_class);
    return page_class;
}

uint64_t page_lookup_size(struct page_lookup *lookup, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address)
{
    const uint64_t sizes[] = {
        [PAGE_CLASS_BASE] = lookup->base_page_size, [PAGE_CLASS_HUGE] = lookup->pmd_size};
    return range->mapping->hugetlb ? range->mapping->page_size
                                   : sizes[page_class_of_block(lookup, process, range, address)];
}

static void observe_page_class(struct page_lookup *lookup, struct tracked_process *process,
                               const struct mapping_range *range, uint64_t address, uint64_t time,
                               struct observation *seen)
{
    seen->page_class = page_class_of_block(lookup, process, range, address);
    if (!range)
        return;
    struct known_class *known = known_class(lookup, process, align_down(address, lookup->pmd_size));
    // Only for a page that is gone: one that is there but cannot be judged may have changed.
    uint64_t entry = 0;
    if (!seen->page_class &&
        (known->seen_at + PAGE_CLASS_MEMORY < time ||
         known->seen_at < max_u64(range->replaced, range->perhaps_replaced) ||
         (pagemap_read(process->memory->page_sizes.tables.pagemap, address, &entry, 1) &&
          (entry & PAGEMAP_PRESENT))))
        return;
    seen->is_stale = may_be_stale(lookup, range, known, time);
    seen->page_class = seen->is_stale ? PAGE_CLASS_UNKNOWN : known->page_class;
}

// Walks are rare, so the block of the surviving base shows in each round whether one still holds.
static enum page_class page_class_of_mapping(struct page_lookup *lookup,
                                             struct tracked_process *process,
                                             const struct mapping_range *range, uint64_t base,
                                             uint64_t time)
{
    struct observation block = {0};
    observe_page_class(lookup, process, range, base, time, &block);
    if (block.is_stale)
        return PAGE_CLASS_UNKNOWN;
    struct known_class *known = known_class(lookup, process, range->start + 1);
    bool is_outdated =
        known->page_class && block.page_class && known->page_class != block.page_class;
    if (is_outdated || known->seen_at <= range->announced ||
        known->seen_at + WALK_MEMORY <= lookup->round_start) {
        if (!rate_limiter_allows(&lookup->mapping_walks, MAPPING_WALK_SHARE))
            return PAGE_CLASS_UNKNOWN;
        uint64_t begun = rate_limiter_begin();
        struct page_size_query query = query_about(lookup, range, range->start);
        remember_page_class(
            lookup, known,
            page_class_throughout(&page_lookup_memory(lookup, process)->page_sizes, &query));
        rate_limiter_charge(&lookup->mapping_walks, begun);
    }
    return known->page_class && !may_be_stale(lookup, range, known, time) ? known->page_class
                                                                          : PAGE_CLASS_UNKNOWN;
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
    if (lookup->page_looks.since >= lookup->round_start)
        return false;
    rate_limiter_postpone(&lookup->page_looks, lookup->round_start, PAGE_LOOK_SPACING,
                          PAGE_LOOK_SAVINGS);
    return true;
}

static struct known_page *known_page(struct page_lookup *lookup,
                                     const struct tracked_process *process, uint64_t start)
{
    uint64_t serial = process->owner.serial;
    struct known_page *known = &lookup->known_pages[hash_u64(start + serial) % KNOWN_PAGES];
    if (known->round != lookup->round || known->process != serial || known->start != start)
        *known = (struct known_page){
            .process = serial, .start = start, .round = lookup->round, .node = -1};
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

// A small folio rules a huge leaf out, which saves asking for the leaf as well.
static void infer_page_class_from_folio(struct page_lookup *lookup, struct tracked_process *process,
                                        uint64_t address)
{
    struct known_class *known = known_class(lookup, process, align_down(address, lookup->pmd_size));
    uint64_t folio_size =
        known->page_class == PAGE_CLASS_HUGE ? 0 : folio_size_at(lookup, process, address);
    if (folio_size && folio_size < lookup->pmd_size)
        remember_page_class(lookup, known, PAGE_CLASS_BASE);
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
    bool huge =
        seen->page_class == PAGE_CLASS_HUGE || sample->page_shift == log2_u64(lookup->pmd_size);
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
    if (sample->accuracy == ACCURACY_MAPPING) {
        if (range && !size_is_known)
            seen->page_class = page_class_of_mapping(lookup, process, range, address, time);
        return;
    }
    bool wants_folio = (lookup->columns & SAMPLE_BIT(SAMPLE_FOLIO_SHIFT)) && lookup->folios.fd >= 0;
    if (!size_is_known) {
        if (wants_folio)
            infer_page_class_from_folio(lookup, process, address);
        observe_page_class(lookup, process, range, address, time, seen);
    }
    if (seen->is_stale)
        return;
    uint64_t whole = whole_folio_size(lookup, range, sample, seen);
    if (wants_folio)
        seen->folio_size = whole ? whole : folio_size_at(lookup, process, address);
    if (lookup->columns & SAMPLE_BIT(SAMPLE_NODE))
        seen->node = 1 + node_at(lookup, process, address, whole ? whole : lookup->base_page_size);
}
