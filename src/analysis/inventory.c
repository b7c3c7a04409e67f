#include "pagesnoop/analysis/inventory.h"

#include <string.h>

typedef VECTOR(const struct mapping_snapshot *) mapping_list;

struct page_union {
    const struct mapping_snapshot *mapping;
    struct map words; // (offset in words of 64 pages, whether of huge pages only) to their bits
};

void page_union_add(struct page_union *pages, uint64_t start, uint64_t end, bool huge)
{
    const struct mapping_snapshot *mapping = pages->mapping;
    uint64_t after = (end - mapping->start + mapping->offset) / mapping->page_size;
    for (uint64_t page = (start - mapping->start + mapping->offset) / mapping->page_size;
         page < after;) {
        uint64_t count = min_u64(after - page, 64 - page % 64);
        uint64_t bits = UINT64_MAX >> (64 - count) << page % 64;
        map_slot(&pages->words, page / 64, false)->number |= bits;
        if (huge)
            map_slot(&pages->words, page / 64, true)->number |= bits;
        page += count;
    }
}

static int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

// SysV segments number their inodes apart from other shmem, so the name tells them apart.
static int compare_objects(const struct mapping_snapshot *a, const struct mapping_snapshot *b)
{
    int order = compare_u64(a->device, b->device);
    order = order ? order : compare_u64(a->inode, b->inode);
    return order ? order : strcmp(a->name, b->name);
}

static int by_object(const void *a, const void *b)
{
    const struct mapping_snapshot *left = *(const struct mapping_snapshot *const *)a;
    const struct mapping_snapshot *right = *(const struct mapping_snapshot *const *)b;
    int order = compare_objects(left, right);
    order = order ? order : compare_u64(left->process, right->process);
    return order ? order : compare_u64(left->start, right->start);
}

// Whether the base pages that it has all lie before its first whole block or after its last.
static bool only_ends_are_small(const struct process_evidence *process,
                                const struct mapping_snapshot *mapping)
{
    const struct span *after = NULL;
    const struct span *span = spans_within(&process->blocks, mapping->start, mapping->end, &after);
    if (span == after || !mapping->huge)
        return false;
    for (; span != after; span++)
        if (span->state == BLOCK_FULL || (span->state == BLOCK_SMALL && span->pages))
            return false;
    return true;
}

static struct holding holding_of(const struct evidence *evidence,
                                 const struct mapping_snapshot *mapping)
{
    const struct process_evidence *process = evidence_process(evidence, mapping->process);
    bool hugetlb = mapping_has_flag(mapping, "ht");
    return (struct holding){
        .subject = {evidence, mapping->process, process->snapshot, mapping},
        .start = mapping->start,
        .end = mapping->end,
        .processes = 1,
        .small = mapping->resident - mapping->huge,
        .huge = mapping->huge,
        .huge_size = hugetlb ? mapping->page_size : evidence->pmd_size,
        .huge_kind = hugetlb ? PAGE_KIND_HUGETLB : PAGE_KIND_THP,
    };
}

static void add_holding(struct inventory *inventory, struct holding holding)
{
    const struct evidence *evidence = inventory->evidence;
    const struct mapping_snapshot *mapping = holding.subject.mapping;
    // Other processes may have base pages of a shared object where this one has none.
    bool only_ends = holding.small < 2 * evidence->pmd_size &&
                     only_ends_are_small(evidence_process(evidence, mapping->process), mapping);
    holding.reasons = only_ends ? BECAUSE(UNALIGNED) : subject_reasons(&holding.subject);
    VECTOR_PUSH(&inventory->holdings, holding);
}

// Returns the bytes that may have been counted twice.
static uint64_t count_once(struct holding *holding, const struct mapping_snapshot *const *mappings,
                           size_t count, page_lister *list_pages)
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
    holding->huge = holding->huge_kind == PAGE_KIND_HUGETLB
                        ? bytes[0]
                        : min_u64(max_u64(bytes[1], most_huge), bytes[0]);
    holding->small = bytes[0] - holding->huge;
    return unlisted;
}

static void add_object(struct inventory *inventory, const struct mapping_snapshot *const *mappings,
                       size_t count, page_lister *list_pages)
{
    const struct mapping_snapshot *shown = mappings[0];
    for (size_t i = 1; i < count && mappings[i]->process == shown->process; i++)
        if (mappings[i]->end - mappings[i]->start > shown->end - shown->start)
            shown = mappings[i];
    struct holding holding = holding_of(inventory->evidence, shown);
    for (size_t i = 0; i < count; i++) {
        const struct mapping_snapshot *mapping = mappings[i];
        holding.processes += i && mapping->process != mappings[i - 1]->process;
        if (mapping->process == shown->process &&
            mapping->start - mapping->offset == shown->start - shown->offset) {
            holding.start = min_u64(holding.start, mapping->start);
            holding.end = max_u64(holding.end, mapping->end);
        }
    }
    if (count > 1)
        inventory->overcount += count_once(&holding, mappings, count, list_pages);
    if (holding.small || holding.huge)
        add_holding(inventory, holding);
}

static void add_process(struct inventory *inventory, const struct process_evidence *process,
                        mapping_list *shared)
{
    inventory->page_tables += process->snapshot->page_tables;
    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct mapping_snapshot *mapping = process->mappings.items[i].mapping;
        if (shared && mapping->shared) {
            VECTOR_PUSH(shared, mapping);
        } else if (mapping->resident) {
            add_holding(inventory, holding_of(inventory->evidence, mapping));
            if (inventory->processes > 1 || mapping->shared)
                inventory->overcount += mapping->multiply_mapped;
        }
    }
}

static void add_to_size(struct inventory *inventory, struct size_total more)
{
    inventory->resident += more.resident;
    inventory->huge += more.kind == PAGE_KIND_BASE ? 0 : more.resident;
    VECTOR_FOR_EACH(total, &inventory->sizes) {
        if (total->page_size == more.page_size && total->kind == more.kind) {
            total->resident += more.resident;
            return;
        }
    }
    if (more.resident)
        VECTOR_PUSH(&inventory->sizes, more);
}

static int most_resident_first(const void *a, const void *b)
{
    const struct holding *left = a;
    const struct holding *right = b;
    int order = compare_u64(right->small + right->huge, left->small + left->huge);
    order = order ? order : compare_u64(left->subject.pid, right->subject.pid);
    return order ? order : compare_u64(left->start, right->start);
}

static int by_size(const void *a, const void *b)
{
    const struct size_total *left = a;
    const struct size_total *right = b;
    int order = compare_u64(left->page_size, right->page_size);
    return order ? order : compare_u64(left->kind, right->kind);
}

void inventory_init(struct inventory *inventory, const struct evidence *evidence,
                    page_lister *list_pages)
{
    *inventory = (struct inventory){.evidence = evidence, .processes = evidence->processes.count};
    mapping_list shared = {0};
    MAP_FOR_EACH(entry, &evidence->processes)
        add_process(inventory, entry->value.pointer, list_pages ? &shared : NULL);
    VECTOR_SORT(&shared, by_object);
    for (size_t first = 0, after = 0; first < shared.count; first = after) {
        while (after < shared.count && !compare_objects(shared.items[first], shared.items[after]))
            after++;
        add_object(inventory, shared.items + first, after - first, list_pages);
    }
    VECTOR_FREE(&shared);

    VECTOR_SORT(&inventory->holdings, most_resident_first);
    VECTOR_FOR_EACH(holding, &inventory->holdings) {
        add_to_size(inventory,
                    (struct size_total){evidence->base_page_size, PAGE_KIND_BASE, holding->small});
        add_to_size(inventory,
                    (struct size_total){holding->huge_size, holding->huge_kind, holding->huge});
    }
    VECTOR_SORT(&inventory->sizes, by_size);
}

void inventory_deinit(struct inventory *inventory)
{
    VECTOR_FREE(&inventory->holdings);
    VECTOR_FREE(&inventory->sizes);
}

static const struct column columns[] = {
    {.name = "pid", .type = CELL_ID},         {.name = "mapping", .type = CELL_NAME},
    {.name = "start", .type = CELL_ADDRESS},  {.name = "end", .type = CELL_ADDRESS},
    {.name = "backing", .type = CELL_TEXT},   {.name = "processes", .type = CELL_COUNT},
    {.name = "page_size", .type = CELL_SIZE}, {.name = "page_kind", .type = CELL_TEXT},
    {.name = "resident", .type = CELL_SIZE},  {.name = "reason", .type = CELL_TEXT},
};

static void add_row(struct table *table, const struct holding *holding, struct size_total part)
{
    if (!part.resident)
        return;
    const struct mapping_snapshot *mapping = holding->subject.mapping;
    AUTO_FREE char *reasons = reasons_join(part.kind == PAGE_KIND_BASE ? holding->reasons : 0);
    struct cell cells[ARRAY_SIZE(columns)] = {
        cell_number(holding->subject.pid),
        cell_text(mapping->name),
        cell_number(holding->start),
        cell_number(holding->end),
        cell_text(backing_names[mapping->backing]),
        cell_number(holding->processes),
        cell_number(part.page_size),
        cell_text(page_kind_names[part.kind]),
        cell_number(part.resident),
        cell_text(table_keep(table, reasons)),
    };
    memcpy(table_add_row(table), cells, sizeof(cells));
}

void inventory_tabulate(const struct inventory *inventory, struct table *table)
{
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < inventory->holdings.count; i++) {
        const struct holding *holding = &inventory->holdings.items[i];
        add_row(table, holding,
                (struct size_total){inventory->evidence->base_page_size, PAGE_KIND_BASE,
                                    holding->small});
        add_row(table, holding,
                (struct size_total){holding->huge_size, holding->huge_kind, holding->huge});
    }
    table_summarize(table, "processes", CELL_COUNT, cell_number(inventory->processes));
    table_summarize(table, "resident", CELL_SIZE, cell_number(inventory->resident));
    table_summarize(table, "overcount", CELL_SIZE, cell_number(inventory->overcount));
    table_summarize(table, "huge", CELL_SIZE, cell_number(inventory->huge));
    table_summarize(table, "huge_percent", CELL_PERCENT,
                    cell_percent((double)inventory->huge, (double)inventory->resident));
    table_summarize(table, "page_tables", CELL_SIZE, cell_number(inventory->page_tables));
}
