#include "pagesnoop/analysis/heatmap.h"

#include "pagesnoop/base/cleanup.h"

enum {
    FINEST_SHIFT = 12,
    FINEST_COLUMN_TIME = 125, // microseconds; doubling it gives whole milliseconds
    // When cells run short, this many regions are kept apart.
    REGIONS_KEPT = 256,
};

void heatmap_init(struct heatmap *heatmap, uint64_t start, size_t cell_limit)
{
    *heatmap = (struct heatmap){
        .cell_limit = cell_limit, .start = start, .column_time = FINEST_COLUMN_TIME};
}

void heatmap_deinit(struct heatmap *heatmap)
{
    VECTOR_FREE(&heatmap->regions);
    VECTOR_FREE(&heatmap->cells);
    map_deinit(&heatmap->region_index);
    map_deinit(&heatmap->cell_index);
}

static uint32_t add_region(struct heatmap *heatmap, enum heat_region_kind kind, uint64_t event,
                           uint64_t id)
{
    uint32_t index = heatmap->regions.count;
    struct heat_region region = {.kind = kind,
                                 .event = event,
                                 .shift = FINEST_SHIFT,
                                 .rest = index,
                                 .folded_into = index,
                                 .lowest = UINT64_MAX};
    VECTOR_PUSH(&heatmap->regions, region);
    map_slot(&heatmap->region_index, id, event << 2 | kind)->number = index;
    return index;
}

static uint32_t find_region(struct heatmap *heatmap, enum heat_region_kind kind, uint64_t event,
                            uint64_t id)
{
    const union map_value *found = map_find(&heatmap->region_index, id, event << 2 | kind);
    if (found)
        return found->number;
    found = map_find(&heatmap->region_index, 0, event << 2 | HEAT_REST);
    uint32_t rest = found ? found->number : add_region(heatmap, HEAT_REST, event, 0);
    uint32_t index = add_region(heatmap, kind, event, id);
    heatmap->regions.items[index].rest = rest;
    return index;
}

static void count_cell(struct heatmap *heatmap, struct heat_cell cell)
{
    uint32_t holder = heatmap->regions.items[cell.region].folded_into;
    if (holder != cell.region) {
        cell.region = holder;
        cell.row = HEAT_NO_ROW;
    }
    // Samples come roughly in time order, so an index of the latest column is enough, and it stays
    // in the CPU's cache.
    if (cell.column > heatmap->indexed_column) {
        map_deinit(&heatmap->cell_index);
        heatmap->indexed_column = cell.column;
    }
    uint64_t place = (uint64_t)cell.region << 32 | (uint64_t)cell.column << 24 |
                     cell.page_shift << 16 | cell.page_kind << 8 | cell.kernel;
    union map_value *slot = map_slot(&heatmap->cell_index, cell.row, place);
    if (slot->number) {
        heatmap->cells.items[slot->number - 1].samples += cell.samples;
        heatmap->cells.items[slot->number - 1].weight += cell.weight;
        return;
    }
    VECTOR_PUSH(&heatmap->cells, cell);
    slot->number = heatmap->cells.count;
    heatmap->regions.items[cell.region].cells++;
}

// Joins the cells that have come to stand for the same place. It only ever writes behind the cell
// that it reads.
static void merge_cells(struct heatmap *heatmap)
{
    size_t count = heatmap->cells.count;
    heatmap->cells.count = heatmap->indexed_column = 0;
    map_deinit(&heatmap->cell_index);
    VECTOR_FOR_EACH(region, &heatmap->regions)
        region->cells = 0;
    for (size_t i = 0; i < count; i++)
        count_cell(heatmap, heatmap->cells.items[i]);
}

static void widen_columns(struct heatmap *heatmap)
{
    heatmap->column_time *= 2;
    VECTOR_FOR_EACH(cell, &heatmap->cells)
        cell->column /= 2;
    merge_cells(heatmap);
}

static bool has_several_rows(const struct heat_region *region)
{
    return region->cells && region->lowest >> region->shift < region->highest >> region->shift &&
           region->shift < 63;
}

// Doubles the rows of the regions that hold the most cells. Returns false if none can be.
static bool widen_rows(struct heatmap *heatmap)
{
    size_t most = 0;
    VECTOR_FOR_EACH(region, &heatmap->regions)
        if (has_several_rows(region))
            most = max_u64(most, region->cells);
    if (!most)
        return false;

    AUTO_FREE bool *widened = xcalloc(heatmap->regions.count, sizeof(bool));
    for (size_t i = 0; i < heatmap->regions.count; i++) {
        struct heat_region *region = &heatmap->regions.items[i];
        widened[i] = has_several_rows(region) && region->cells > most / 2;
        region->shift += widened[i];
    }
    VECTOR_FOR_EACH(cell, &heatmap->cells)
        if (widened[cell->region] && cell->row != HEAT_NO_ROW)
            cell->row /= 2;
    merge_cells(heatmap);
    return true;
}

struct rank {
    double share;
    uint32_t region;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    if (a->share != b->share)
        return a->share < b->share ? 1 : -1;
    return (a->region > b->region) - (a->region < b->region);
}

// Keeps the `limit` regions with the largest share of their event.
static void fold_cold_regions(struct heatmap *heatmap, size_t limit)
{
    VECTOR(struct rank) ranks = {0};
    for (uint32_t i = 0; i < heatmap->regions.count; i++) {
        struct heat_region region = heatmap->regions.items[i];
        if (region.kind == HEAT_REST || region.folded_into != i)
            continue;
        double event_weight = heatmap->regions.items[region.rest].weight;
        VECTOR_PUSH(&ranks, (struct rank){region.weight / event_weight, i});
    }
    VECTOR_SORT(&ranks, compare_ranks);
    for (size_t i = limit; i < ranks.count; i++) {
        struct heat_region *region = &heatmap->regions.items[ranks.items[i].region];
        region->folded_into = region->rest;
        heatmap->regions.items[region->rest].folded++;
    }
    if (ranks.count > limit)
        merge_cells(heatmap);
    VECTOR_FREE(&ranks);
}

static void shrink(struct heatmap *heatmap, size_t region_limit, size_t cell_limit)
{
    fold_cold_regions(heatmap, region_limit);
    while (heatmap->cells.count > cell_limit && widen_rows(heatmap))
        ;
    for (int left = HEAT_COLUMNS;
         left > 1 && heatmap->cells.count > cell_limit && heatmap->column_time < UINT64_MAX / 2;
         left /= 2)
        widen_columns(heatmap);
}

// Also gives the sample's position within the region.
static uint32_t region_of(struct heatmap *heatmap, const struct catalog *catalog,
                          const struct sample *sample, uint64_t *position)
{
    const struct mapping *mapping = catalog_mapping(catalog, sample->mapping);
    const struct thread *thread = mapping ? NULL : catalog_thread(catalog, sample->thread);
    uint64_t process_id = mapping ? mapping->process : thread ? thread->process : 0;
    uint64_t origin = mapping && mapping->shared ? mapping->start - mapping->offset : 0;
    *position = sample->address - origin;

    uint32_t index;
    if (!mapping)
        index = find_region(heatmap, HEAT_UNMAPPED, sample->event, process_id);
    else if (mapping->shared)
        index = find_region(heatmap, HEAT_SHARED, sample->event, mapping->shared);
    else
        index = find_region(heatmap, HEAT_MAPPING, sample->event, mapping->id);

    struct heat_region *region = &heatmap->regions.items[index];
    if (!region->weight || region->mapping != sample->mapping) {
        const struct process *process = catalog_process(catalog, process_id);
        uint64_t pid = process ? process->pid : 0;
        if (!region->weight || pid < region->pid) {
            region->mapping = sample->mapping;
            region->pid = pid;
            region->origin = origin;
        }
    }
    return index;
}

void heatmap_add(struct heatmap *heatmap, const struct catalog *catalog,
                 const struct sample *sample)
{
    bool addressed = sample->cause == CAUSE_NONE;
    if (!addressed && sample->cause != CAUSE_MAPPING_ONLY)
        return;
    uint64_t time = sample->time - min_u64(sample->time, heatmap->start);
    while (time / heatmap->column_time >= HEAT_COLUMNS)
        widen_columns(heatmap);

    uint64_t position;
    struct heat_cell cell = {.row = HEAT_NO_ROW,
                             .region = region_of(heatmap, catalog, sample, &position),
                             .column = time / heatmap->column_time,
                             .page_shift = sample->page_shift,
                             .page_kind = sample->page_kind,
                             .kernel = addressed && address_is_kernel(sample->address),
                             .samples = 1,
                             .weight = (double)max_u64(sample->period, 1)};
    struct heat_region *region = &heatmap->regions.items[cell.region];
    region->weight += cell.weight;
    heatmap->regions.items[region->rest].weight += cell.weight;
    if (addressed) {
        cell.row = position >> region->shift;
        region->lowest = min_u64(region->lowest, position);
        region->highest = max_u64(region->highest, position);
    }
    count_cell(heatmap, cell);
    if (heatmap->cells.count > heatmap->cell_limit)
        shrink(heatmap, REGIONS_KEPT, heatmap->cell_limit / 4 * 3);
}

static int compare_cells(const void *left, const void *right)
{
    const struct heat_cell *a = left, *b = right;
    if (a->region != b->region)
        return a->region < b->region ? -1 : 1;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    return a->column - b->column;
}

void heatmap_finish(struct heatmap *heatmap, size_t region_limit, size_t cell_limit)
{
    shrink(heatmap, region_limit, cell_limit);
    map_deinit(&heatmap->cell_index);
    VECTOR_SORT(&heatmap->cells, compare_cells);
}
