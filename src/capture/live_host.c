#include "pagesnoop/capture/live_host.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/pagemap.h"

// How long a block's leaf stands in for a page that has since been unmapped.
#define PAGE_CLASS_MEMORY (250 * MILLISECOND)
// How long the answer of a walk over a whole mapping is used.
#define WALK_MEMORY SECOND
// Folios and nodes cost system calls for every page. They get one look in this much time, and may
// save up for this long, so that they never put the worker behind.
#define PAGE_LOOK_SPACING (25 * MICROSECOND)
#define PAGE_LOOK_SAVINGS (500 * MILLISECOND)

enum {
    MAPPING_WALK_SHARE = 200
};

static int find_only_node(void)
{
    struct cpu_list nodes;
    AUTO_ERROR struct error *error = cpu_list_read("/sys/devices/system/node/online", &nodes);
    if (error) // a kernel without NUMA
        return 0;
    return cpu_list_count(&nodes) == 1 ? cpu_list_next(&nodes, 0) : -1;
}

struct live_host *live_host_create(struct target_filter *filter)
{
    struct live_host *live = xcalloc(1, sizeof(*live));
    live->filter = filter;
    error_destroy(cgroup_hierarchy_init(&live->hierarchy)); // then samples have no cgroup
    live->filesystems = filesystems_create();
    folio_reader_init(&live->folios);
    live->base_page_size = machine_base_page_size();
    live->pmd_size = machine_pmd_size();
    live->can_query = maps_can_query();
    live->only_node = find_only_node();
    return live;
}

void live_host_destroy(struct live_host *live)
{
    if (!live)
        return;
    if (live->snapshots)
        snapshots_destroy(live->snapshots);
    cgroup_hierarchy_deinit(&live->hierarchy);
    filesystems_destroy(live->filesystems);
    folio_reader_deinit(&live->folios);
    map_deinit(&live->checked_ranges);
    free(live);
}

void live_host_begin_round(struct live_host *live)
{
    live->round++;
    live->round_start = clock_now();
    if (live->page_looks_paid_to + PAGE_LOOK_SAVINGS < live->round_start)
        live->page_looks_paid_to = live->round_start - PAGE_LOOK_SAVINGS;
    map_deinit(&live->checked_ranges);
    folio_reader_forget(&live->folios);
}

struct memory *live_host_memory(struct live_host *live, struct tracked_process *process)
{
    // The thread that we opened it through may have been the only one to have exited.
    if (process->memory && process->memory->page_sizes.tables.pagemap < 0 &&
        process->memory->page_sizes.tables.tid != process->owner.tid)
        memory_destroy(TAKE(process->memory));
    if (!process->memory)
        process->memory = memory_create(process->owner.tid, live->pmd_size, live->can_query);
    process->memory->page_sizes.tables.tid = process->owner.tid;
    return process->memory;
}

// Keyed by a block's start, or by a mapping's start plus 1.
static struct known_class *known_class(struct live_host *live,
                                       const struct tracked_process *process, uint64_t start)
{
    struct known_class *known =
        &live->known_classes[hash_u64(start + (process->owner.serial << 48)) % KNOWN_CLASSES];
    if (known->process != process->owner.serial || known->start != start)
        *known = (struct known_class){.process = process->owner.serial, .start = start};
    return known;
}

static struct page_size_query query_about(const struct live_host *live,
                                          const struct mapping_range *range, uint64_t address)
{
    struct page_size_query query = {.address = address, .since = live->round_start};
    if (range) {
        query.start = range->start;
        query.end = range->end;
        query.mapped_at = max_u64(range->replaced, range->perhaps_replaced);
    }
    return query;
}

static void remember_page_class(const struct live_host *live, struct known_class *known,
                                enum page_class page_class)
{
    known->page_class = page_class;
    known->round = live->round;
    known->seen_at = live->round_start;
}

// One leaf or one table of base pages maps a whole block, so any page answers for all of it.
enum page_class live_host_page_class(struct live_host *live, struct tracked_process *process,
                                     uint64_t address)
{
    struct known_class *known = known_class(live, process, align_down(address, live->pmd_size));
    if (known->round == live->round)
        return known->page_class;
    struct page_size_query query =
        query_about(live, address_space_find(process->owner.space, address), address);
    enum page_class page_class =
        page_class_at(&live_host_memory(live, process)->page_sizes, &query);
    if (page_class)
        remember_page_class(live, known, page_class);
    return page_class;
}

static void observe_page_class(struct live_host *live, struct tracked_process *process,
                               const struct mapping_range *range, uint64_t address, uint64_t time,
                               struct observation *seen)
{
    seen->page_class = live_host_page_class(live, process, address);
    if (seen->page_class || !range)
        return;
    // Only for a page that is gone: one that is there but cannot be judged may have changed.
    uint64_t entry = 0;
    const struct known_class *known =
        known_class(live, process, align_down(address, live->pmd_size));
    if (known->seen_at + PAGE_CLASS_MEMORY < time ||
        known->seen_at < max_u64(range->replaced, range->perhaps_replaced) ||
        (pagemap_read(process->memory->page_sizes.tables.pagemap, address, &entry, 1) &&
         (entry & PAGEMAP_PRESENT)))
        return;
    seen->page_class = known->page_class;
}

static enum page_class page_class_of_mapping(struct live_host *live,
                                             struct tracked_process *process,
                                             const struct mapping_range *range)
{
    struct known_class *known = known_class(live, process, range->start + 1);
    bool fresh =
        known->seen_at > range->announced && known->seen_at + WALK_MEMORY > live->round_start;
    if (fresh)
        return known->page_class;
    if (!rate_limiter_allows(&live->mapping_walks, MAPPING_WALK_SHARE))
        return PAGE_CLASS_UNKNOWN;
    uint64_t begun = rate_limiter_begin();
    struct page_size_query query = query_about(live, range, range->start);
    known->page_class = page_class_throughout(&live_host_memory(live, process)->page_sizes, &query);
    known->seen_at = live->round_start;
    rate_limiter_charge(&live->mapping_walks, begun);
    return known->page_class;
}

static void check_mapping(struct live_host *live, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address, uint64_t time,
                          struct observation *seen)
{
    // The range that the last look at this range found, as its start and end.
    uint64_t key = range ? range->start : align_down(address, live->pmd_size) + 1;
    union map_value *start = map_slot(&live->checked_ranges, process->owner.serial * 2, key);
    const union map_value *end =
        map_find(&live->checked_ranges, process->owner.serial * 2 + 1, key);
    if (end && address >= start->number && address < end->number)
        return;

    struct memory *memory = live_host_memory(live, process);
    char name[PATH_MAX];
    struct vma vma = {.start = range ? range->start : address,
                      .end = range ? range->end : address + 1};
    bool urgent = !range || range->announced > memory->listed_at;
    enum maps_answer answer = memory_find_mapping(memory, address, time, urgent, &vma, name);
    start->number = vma.start;
    map_slot(&live->checked_ranges, process->owner.serial * 2 + 1, key)->number = vma.end;
    if (answer == MAPS_NO_ANSWER ||
        address_space_agrees(process->owner.space, address, answer == MAPS_MAPPED ? &vma : NULL))
        return;
    seen->corrects = true;
    if (answer == MAPS_MAPPED) {
        filesystems_classify(live->filesystems, process->owner.tid, &vma);
        vma.name = xstrdup(vma.name);
        seen->correction = xmemdup(&vma, sizeof(vma));
    }
}

static bool may_look_at_page(struct live_host *live)
{
    if (live->page_looks_paid_to >= live->round_start)
        return false;
    live->page_looks_paid_to += PAGE_LOOK_SPACING;
    return true;
}

static struct known_page *known_page(struct live_host *live, const struct tracked_process *process,
                                     uint64_t start)
{
    uint64_t serial = process->owner.serial;
    struct known_page *known = &live->known_pages[hash_u64(start + serial) % KNOWN_PAGES];
    if (known->round != live->round || known->process != serial || known->start != start)
        *known = (struct known_page){
            .process = serial, .start = start, .round = live->round, .node = -1};
    return known;
}

static uint64_t folio_size_at(struct live_host *live, struct tracked_process *process,
                              uint64_t address)
{
    struct known_page *known = known_page(live, process, align_down(address, live->base_page_size));
    if (!known->asked_folio && may_look_at_page(live)) {
        int pagemap = live_host_memory(live, process)->page_sizes.tables.pagemap;
        known->folio_size =
            folio_pages(&live->folios, pagemap_frame(pagemap, address)) * live->base_page_size;
    }
    known->asked_folio = true;
    return known->folio_size;
}

static int node_at(struct live_host *live, struct tracked_process *process, uint64_t address,
                   uint64_t page_size)
{
    struct known_page *known = known_page(live, process, align_down(address, page_size));
    if (!known->asked_node && may_look_at_page(live))
        known->node = memory_node(live_host_memory(live, process), address);
    known->asked_node = true;
    return known->node;
}

// A small folio rules a huge leaf out, which saves asking for the leaf as well.
static void infer_page_class_from_folio(struct live_host *live, struct tracked_process *process,
                                        uint64_t address)
{
    struct known_class *known = known_class(live, process, align_down(address, live->pmd_size));
    uint64_t folio_size =
        known->page_class == PAGE_CLASS_HUGE ? 0 : folio_size_at(live, process, address);
    if (folio_size && folio_size < live->pmd_size)
        remember_page_class(live, known, PAGE_CLASS_BASE);
}

// The size of a leaf that is sure to map exactly one folio, or 0. A file may be on a device.
static uint64_t whole_folio_page_class(const struct live_host *live,
                                       const struct mapping_range *range,
                                       const struct sample *sample, const struct observation *seen)
{
    if (!range || seen->corrects)
        return 0;
    const struct tracked_mapping *mapping = range->mapping;
    if (mapping->hugetlb)
        return mapping->page_size;
    bool huge =
        seen->page_class == PAGE_CLASS_HUGE || sample->page_shift == log2_u64(live->pmd_size);
    bool in_memory = mapping->backing == BACKING_ANON || mapping->backing == BACKING_SHMEM;
    return huge && in_memory ? live->pmd_size : 0;
}

struct observation live_host_observe(struct live_host *live, struct tracked_process *process,
                                     const struct mapping_range *range, const struct sample *sample,
                                     uint64_t time, uint32_t columns)
{
    struct observation seen = {.node = live->only_node};
    uint64_t address = sample->address;
    check_mapping(live, process, range, address, time, &seen);
    bool size_is_known = sample->page_shift || (range && range->mapping->hugetlb && !seen.corrects);
    if (sample->accuracy == ACCURACY_MAPPING) {
        seen.page_class = range && !size_is_known ? page_class_of_mapping(live, process, range)
                                                  : PAGE_CLASS_UNKNOWN;
        return seen;
    }
    bool wants_folio = (columns & SAMPLE_BIT(SAMPLE_FOLIO_SHIFT)) && live->folios.fd >= 0;
    if (!size_is_known) {
        if (wants_folio)
            infer_page_class_from_folio(live, process, address);
        observe_page_class(live, process, range, address, time, &seen);
    }
    uint64_t whole = whole_folio_page_class(live, range, sample, &seen);
    if (wants_folio)
        seen.folio_size = whole ? whole : folio_size_at(live, process, address);
    if ((columns & SAMPLE_BIT(SAMPLE_NODE)) && seen.node < 0)
        seen.node = node_at(live, process, address, whole ? whole : live->base_page_size);
    return seen;
}

void observation_deinit(struct observation *observation)
{
    if (observation->correction)
        free((char *)observation->correction->name);
    free(TAKE(observation->correction));
}
