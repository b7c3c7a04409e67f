#include "pagesnoop/advice/memory_usage.h"

#include "pagesnoop/advice/waste.h"

#include <inttypes.h>
#include <string.h>

typedef VECTOR(const struct mapping_snapshot *) mapping_list;

struct page_union {
    const struct mapping_snapshot *mapping;
    struct map words; // (offset in words of 64 pages, whether of huge pages only) to their bits
};

void page_union_add(struct page_union *pages, uint64_t start, uint64_t end, bool huge)
{
    const struct mapping_snapshot *mapping = pages->mapping;
    uint64_t after = (end + MAPPING_BIAS(mapping)) / mapping->page_size;
    for (uint64_t page = (start + MAPPING_BIAS(mapping)) / mapping->page_size; page < after;) {
        uint64_t count = min_u64(after - page, 64 - page % 64);
        uint64_t bits = UINT64_MAX >> (64 - count) << page % 64;
        map_slot(&pages->words, page / 64, false)->number |= bits;
        if (huge)
            map_slot(&pages->words, page / 64, true)->number |= bits;
        page += count;
    }
}

// SysV segments number their inodes apart from other shmem, so the name tells them apart.
static int compare_objects(const struct mapping_snapshot *a, const struct mapping_snapshot *b)
{
    int order = COMPARE(a->device, b->device);
    order = order ? order : COMPARE(a->inode, b->inode);
    return order ? order : strcmp(a->name, b->name);
}

static int by_object(const void *a, const void *b)
{
    const struct mapping_snapshot *left = *(const struct mapping_snapshot *const *)a;
    const struct mapping_snapshot *right = *(const struct mapping_snapshot *const *)b;
    int order = compare_objects(left, right);
    order = order ? order : COMPARE(left->process, right->process);
    return order ? order : COMPARE(left->start, right->start);
}

// Whether the base pages that it has all lie before its first whole block or after its last.
static bool only_ends_are_small(const struct process_snapshots *process,
                                const struct mapping_snapshot *mapping)
{
    const struct snapshot_range *after = NULL;
    const struct snapshot_range *range =
        snapshot_ranges_within(&process->blocks, mapping->start, mapping->end, &after);
    if (range == after || !mapping->huge)
        return false;
    for (; range != after; range++)
        if (range->state == BLOCK_FULL || (range->state == BLOCK_SMALL && range->pages))
            return false;
    return true;
}

static struct mapping_usage usage_of(const struct snapshot_index *snapshots,
                                     const struct mapping_snapshot *mapping)
{
    const struct process_snapshots *process = snapshot_index_process(snapshots, mapping->process);
    bool hugetlb = mapping_has_flag(mapping, "ht");
    return (struct mapping_usage){
        .subject = {snapshots, mapping->process, process->snapshot, .mapping = mapping},
        .start = mapping->start,
        .end = mapping->end,
        .processes = 1,
        .small = mapping->resident - mapping->huge,
        .huge = mapping->huge,
        .zero_bytes = mapping->zero_bytes,
        .huge_size = hugetlb ? mapping->page_size : snapshots->pmd_size,
        .huge_kind = hugetlb ? PAGE_KIND_HUGETLB : PAGE_KIND_THP,
    };
}

static void add_mapping(struct memory_usage *usage, struct mapping_usage item)
{
    const struct snapshot_index *snapshots = usage->snapshots;
    const struct mapping_snapshot *mapping = item.subject.mapping;
    // Other processes may have base pages of a shared object where this one has none.
    bool only_ends =
        item.small < 2 * snapshots->pmd_size &&
        only_ends_are_small(snapshot_index_process(snapshots, mapping->process), mapping);
    item.reasons = only_ends ? BECAUSE(UNALIGNED) : subject_reasons(&item.subject);
    VECTOR_PUSH(&usage->mappings, item);
}

// Returns the bytes that may have been counted twice.
static uint64_t count_once(struct mapping_usage *item,
                           const struct mapping_snapshot *const *mappings, size_t count,
                           page_lister *list_pages)
{
    struct page_union pages = {0};
    uint64_t unlisted = 0;
    uint64_t most_huge = 0;
    for (size_t i = 0; i < count; i++) {
        const struct mapping_snapshot *mapping = pages.mapping = mappings[i];
        most_huge = max_u64(most_huge, mapping->huge);
        if (!mapping->resident)
            continue;
        if (mapping->page_size && mapping->resident == mapping->end - mapping->start &&
            (!mapping->huge || mapping->huge == mapping->resident))
            page_union_add(&pages, mapping->start, mapping->end, mapping->huge);
        else if (!mapping->page_size || !list_pages(mapping, &pages))
            unlisted += mapping->resident;
    }
    uint64_t bytes[2] = {unlisted, 0};
    MAP_FOR_EACH(word, &pages.words)
        bytes[word->subkey] += __builtin_popcountll(word->value.number) * mappings[0]->page_size;
    map_deinit(&pages.words);
    // An old kernel lists pages without their size, and then only smaps tells.
    item->huge = item->huge_kind == PAGE_KIND_HUGETLB
                     ? bytes[0]
                     : min_u64(max_u64(bytes[1], most_huge), bytes[0]);
    item->small = bytes[0] - item->huge;
    return unlisted;
}

// Each mapping of an object gives a sample of it.
static struct optional pool_zeros(const struct mapping_snapshot *const *mappings, size_t count,
                                  uint64_t huge)
{
    double zeros = 0, searched = 0;
    for (size_t i = 0; i < count; i++) {
        zeros += (double)mappings[i]->zero_bytes.value;
        searched += mappings[i]->zero_bytes.known ? (double)mappings[i]->huge : 0;
    }
    return searched > 0 ? optional_of(saturate_u64(zeros * ((double)huge / searched)))
                        : (struct optional){0};
}

static void add_object(struct memory_usage *usage, const struct mapping_snapshot *const *mappings,
                       size_t count, page_lister *list_pages)
{
    const struct mapping_snapshot *shown = mappings[0];
    for (size_t i = 1; i < count && mappings[i]->process == shown->process; i++)
        if (mappings[i]->end - mappings[i]->start > shown->end - shown->start)
            shown = mappings[i];
    struct mapping_usage item = usage_of(usage->snapshots, shown);
    for (size_t i = 0; i < count; i++) {
        const struct mapping_snapshot *mapping = mappings[i];
        item.processes += i && mapping->process != mappings[i - 1]->process;
        if (mapping->process == shown->process && MAPPING_BIAS(mapping) == MAPPING_BIAS(shown)) {
            item.start = min_u64(item.start, mapping->start);
            item.end = max_u64(item.end, mapping->end);
        }
    }
    if (count > 1)
        usage->overcount += count_once(&item, mappings, count, list_pages);
    item.zero_bytes = pool_zeros(mappings, count, item.huge);
    if (item.small || item.huge)
        add_mapping(usage, item);
}

static void add_process(struct memory_usage *usage, const struct process_snapshots *process,
                        mapping_list *shared)
{
    usage->page_tables += process->snapshot->page_tables;
    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct mapping_snapshot *mapping = process->mappings.items[i].mapping;
        if (shared && mapping->shared) {
            VECTOR_PUSH(shared, mapping);
        } else if (mapping->resident) {
            add_mapping(usage, usage_of(usage->snapshots, mapping));
            if (usage->processes > 1 || mapping->shared)
                usage->overcount += mapping->multiply_mapped;
        }
    }
}

static void add_to_size(struct memory_usage *usage, struct size_total more)
{
    usage->resident += more.resident;
    usage->huge += more.kind == PAGE_KIND_BASE ? 0 : more.resident;
    VECTOR_FOR_EACH(total, &usage->sizes) {
        if (total->page_size == more.page_size && total->kind == more.kind) {
            total->resident += more.resident;
            return;
        }
    }
    if (more.resident)
        VECTOR_PUSH(&usage->sizes, more);
}

static void add_up_zeros(struct memory_usage *usage)
{
    struct map inherited = {0};
    VECTOR_FOR_EACH(item, &usage->mappings) {
        const struct mapping_snapshot *mapping = item->subject.mapping;
        usage->zero_bytes +=
            mapping->shared ? item->zero_bytes.value : zero_bytes_once(mapping, &inherited);
        if (!item->zero_bytes.known && item->huge_kind == PAGE_KIND_THP &&
            mapping->backing != BACKING_FILE)
            usage->unsearched += item->huge;
    }
    map_deinit(&inherited);
}

struct optional memory_usage_zeros(const struct memory_usage *usage)
{
    return usage->unsearched <= usage->zero_bytes / 20 ? optional_of(usage->zero_bytes)
                                                       : (struct optional){0};
}

DEFINE_ORDER(most_resident_first, struct mapping_usage, COMPARE(b->small + b->huge, a->small + a->huge) ?: COMPARE(a->subject.pid, b->subject.pid) ?: COMPARE(a->start, b->start))

DEFINE_ORDER(by_size, struct size_total,
             COMPARE(a->page_size, b->page_size) ?: COMPARE(a->kind, b->kind))

void memory_usage_init(struct memory_usage *usage, const struct snapshot_index *snapshots,
                       page_lister *list_pages)
{
    *usage = (struct memory_usage){.snapshots = snapshots, .processes = snapshots->processes.count};
    mapping_list shared = {0};
    MAP_FOR_EACH(entry, &snapshots->processes)
        add_process(usage, entry->value.pointer, list_pages ? &shared : NULL);
    VECTOR_SORT(&shared, by_object);
    for (size_t first = 0, after = 0; first < shared.count; first = after) {
        while (after < shared.count && !compare_objects(shared.items[first], shared.items[after]))
            after++;
        add_object(usage, shared.items + first, after - first, list_pages);
    }
    VECTOR_FREE(&shared);

    VECTOR_SORT(&usage->mappings, most_resident_first);
    VECTOR_FOR_EACH(item, &usage->mappings) {
        add_to_size(usage,
                    (struct size_total){snapshots->base_page_size, PAGE_KIND_BASE, item->small});
        add_to_size(usage, (struct size_total){item->huge_size, item->huge_kind, item->huge});
    }
    VECTOR_SORT(&usage->sizes, by_size);
    add_up_zeros(usage);
}

void memory_usage_deinit(struct memory_usage *usage)
{
    VECTOR_FREE(&usage->mappings);
    VECTOR_FREE(&usage->sizes);
}

static const struct column columns[] = {
    {.name = "pid", .type = CELL_ID},          {.name = "mapping", .type = CELL_NAME},
    {.name = "start", .type = CELL_ADDRESS},   {.name = "end", .type = CELL_ADDRESS},
    {.name = "backing", .type = CELL_TEXT},    {.name = "processes", .type = CELL_COUNT},
    {.name = "page_size", .type = CELL_SIZE},  {.name = "page_kind", .type = CELL_TEXT},
    {.name = "resident", .type = CELL_SIZE},   {.name = "reason", .type = CELL_TEXT},
    {.name = "zero_bytes", .type = CELL_SIZE},
};

static void add_row(struct table *table, const struct mapping_usage *item, struct size_total part)
{
    if (!part.resident)
        return;
    const struct mapping_snapshot *mapping = item->subject.mapping;
    AUTO_FREE char *reasons = reasons_join(part.kind == PAGE_KIND_BASE ? item->reasons : 0);
    struct cell cells[ARRAY_SIZE(columns)] = {
        cell_number(item->subject.pid),
        cell_text(mapping->name),
        cell_number(item->start),
        cell_number(item->end),
        cell_text(backing_names[mapping->backing]),
        cell_number(item->processes),
        cell_number(part.page_size),
        cell_text(page_kind_names[part.kind]),
        cell_number(part.resident),
        cell_text(table_keep(table, reasons)),
        part.kind == PAGE_KIND_THP ? cell_optional(item->zero_bytes) : CELL_EMPTY,
    };
    memcpy(table_add_row(table), cells, sizeof(cells));
}

void memory_usage_tabulate(const struct memory_usage *usage, struct table *table)
{
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < usage->mappings.count; i++) {
        const struct mapping_usage *item = &usage->mappings.items[i];
        add_row(table, item,
                (struct size_total){usage->snapshots->base_page_size, PAGE_KIND_BASE, item->small});
        add_row(table, item, (struct size_total){item->huge_size, item->huge_kind, item->huge});
    }
    table_summarize(table, "processes", CELL_COUNT, cell_number(usage->processes));
    table_summarize(table, "resident", CELL_SIZE, cell_number(usage->resident));
    table_summarize(table, "overcount", CELL_SIZE, cell_number(usage->overcount));
    table_summarize(table, "huge", CELL_SIZE, cell_number(usage->huge));
    table_summarize(table, "huge_percent", CELL_PERCENT,
                    cell_percent((double)usage->huge, (double)usage->resident));
    table_summarize(table, "page_tables", CELL_SIZE, cell_number(usage->page_tables));
    table_summarize(table, "zero_bytes", CELL_SIZE, cell_optional(memory_usage_zeros(usage)));
    for (unsigned order = 1; order < FOLIO_ORDERS; order++)
        if (usage->folio_bytes[order])
            VECTOR_PUSH(
                &table->summary,
                (struct summary_field){
                    "folios",
                    table_printf(table, "%" PRIu64, usage->snapshots->base_page_size << order),
                    CELL_SIZE, cell_number(usage->folio_bytes[order])});
}

bool smaller_thp_is_enabled(const struct snapshot_index *snapshots)
{
    const struct setting_history *general =
        settings_thp_policy(&snapshots->settings, snapshots->pmd_size, "enabled");
    for (uint64_t size = 2 * snapshots->base_page_size; size < snapshots->pmd_size; size *= 2) {
        const struct setting_history *own =
            settings_thp_policy(&snapshots->settings, size, "enabled");
        if (own && own != general && strstr(own->name, "hugepages-") &&
            strcmp(own->last, "never") != 0)
            return true;
    }
    return false;
}

void memory_usage_add_folios(struct memory_usage *usage, struct mapping_usage *item,
                             const uint64_t bytes[FOLIO_ORDERS])
{
    usage->knows_folios = true;
    for (unsigned order = 1; order < FOLIO_ORDERS; order++) {
        usage->folio_bytes[order] += bytes[order];
        if (bytes[order] <= item->folio_bytes)
            continue;
        item->folio_bytes = bytes[order];
        item->folio_size = usage->snapshots->base_page_size << order;
    }
}
