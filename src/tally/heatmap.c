#include "pagesnoop/tally/heatmap.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"

enum {
    FINEST_SHIFT = 12,
    FINEST_COLUMN_TIME = 125, // microseconds; doubling it gives whole milliseconds
    // When cells run short, this many bands are kept apart.
    BANDS_KEPT = 256,
};

void heatmap_init(struct heatmap *heatmap, uint64_t start, size_t cell_limit)
{
    *heatmap = (struct heatmap){
        .cell_limit = cell_limit, .start = start, .column_time = FINEST_COLUMN_TIME};
}

void heatmap_deinit(struct heatmap *heatmap)
{
    VECTOR_FREE(&heatmap->bands);
    VECTOR_FREE(&heatmap->cells);
    map_deinit(&heatmap->band_index);
    map_deinit(&heatmap->cell_index);
}

static uint32_t add_band(struct heatmap *heatmap, enum heat_band_kind kind, uint64_t event,
                         uint64_t id)
{
    uint32_t index = heatmap->bands.count;
    struct heat_band band = {.kind = kind,
                             .event = event,
                             .shift = FINEST_SHIFT,
                             .rest = index,
                             .folded_into = index,
                             .lowest = UINT64_MAX};
    VECTOR_PUSH(&heatmap->bands, band);
    map_slot(&heatmap->band_index, id, event << 2 | kind)->number = index;
    return index;
}

static uint32_t find_band(struct heatmap *heatmap, enum heat_band_kind kind, uint64_t event,
                          uint64_t id)
{
    const union map_value *found = map_find(&heatmap->band_index, id, event << 2 | kind);
    if (found)
        return found->number;
    found = map_find(&heatmap->band_index, 0, event << 2 | HEAT_REST);
    uint32_t rest = found ? found->number : add_band(heatmap, HEAT_REST, event, 0);
    uint32_t index = add_band(heatmap, kind, event, id);
    heatmap->bands.items[index].rest = rest;
    return index;
}

static void count_cell(struct heatmap *heatmap, struct heat_cell cell)
{
    uint32_t holder = heatmap->bands.items[cell.band].folded_into;
    if (holder != cell.band) {
        cell.band = holder;
        cell.row = HEAT_NO_ROW;
    }
    // Samples come roughly in time order, so an index of the latest column is enough, and it stays
    // in the CPU's cache.
    if (cell.column > heatmap->indexed_column) {
        map_deinit(&heatmap->cell_index);
        heatmap->indexed_column = cell.column;
    }
    uint64_t memory = (uint64_t)cell.band << 32 | (uint64_t)cell.column << 24 |
                      cell.page_shift << 16 | cell.page_kind << 8 | cell.kernel;
    union map_value *slot = map_slot(&heatmap->cell_index, cell.row, memory);
    if (slot->number) {
        heatmap->cells.items[slot->number - 1].samples += cell.samples;
        heatmap->cells.items[slot->number - 1].weight += cell.weight;
        return;
    }
    VECTOR_PUSH(&heatmap->cells, cell);
    slot->number = heatmap->cells.count;
    heatmap->bands.items[cell.band].cells++;
}

// Joins the cells that have come to stand for the same place. It only ever writes behind the cell
// that it reads.
static void merge_cells(struct heatmap *heatmap)
{
    size_t count = heatmap->cells.count;
    heatmap->cells.count = heatmap->indexed_column = 0;
    map_deinit(&heatmap->cell_index);
    VECTOR_FOR_EACH(band, &heatmap->bands)
        band->cells = 0;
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

static bool has_several_rows(const struct heat_band *band)
{
    return band->cells && band->lowest >> band->shift < band->highest >> band->shift &&
           band->shift < 63;
}

// Doubles the rows of the bands that hold the most cells. Returns false if none can be.
static bool widen_rows(struct heatmap *heatmap)
{
    size_t most = 0;
    VECTOR_FOR_EACH(band, &heatmap->bands)
        if (has_several_rows(band))
            most = max_u64(most, band->cells);
    if (!most)
        return false;

    AUTO_FREE bool *widened = xcalloc(heatmap->bands.count, sizeof(bool));
    for (size_t i = 0; i < heatmap->bands.count; i++) {
        struct heat_band *band = &heatmap->bands.items[i];
        widened[i] = has_several_rows(band) && band->cells > most / 2;
        band->shift += widened[i];
    }
    VECTOR_FOR_EACH(cell, &heatmap->cells)
        if (widened[cell->band] && cell->row != HEAT_NO_ROW)
            cell->row /= 2;
    merge_cells(heatmap);
    return true;
}

struct rank {
    double share;
    uint32_t band;
};

DEFINE_ORDER(compare_ranks, struct rank, COMPARE(b->share, a->share) ?: COMPARE(a->band, b->band))

// Keeps the `limit` bands with the largest share of their event, of all or of those in `among`.
static void fold_cold_bands(struct heatmap *heatmap, size_t limit, const bool *among)
{
    VECTOR(struct rank) ranks = {0};
    for (uint32_t i = 0; i < heatmap->bands.count; i++) {
        struct heat_band band = heatmap->bands.items[i];
        if (band.kind == HEAT_REST || band.folded_into != i || (among && !among[i]))
            continue;
        double event_weight = heatmap->bands.items[band.rest].weight;
        VECTOR_PUSH(&ranks, (struct rank){band.weight / event_weight, i});
    }
    VECTOR_SORT(&ranks, compare_ranks);
    for (size_t i = limit; i < ranks.count; i++) {
        struct heat_band *band = &heatmap->bands.items[ranks.items[i].band];
        band->folded_into = band->rest;
        heatmap->bands.items[band->rest].folded++;
    }
    if (ranks.count > limit)
        merge_cells(heatmap);
    VECTOR_FREE(&ranks);
}

static void shrink(struct heatmap *heatmap, size_t band_limit, size_t cell_limit)
{
    fold_cold_bands(heatmap, band_limit, NULL);
    while (heatmap->cells.count > cell_limit && widen_rows(heatmap))
        ;
    for (int left = HEAT_COLUMNS;
         left > 1 && heatmap->cells.count > cell_limit && heatmap->column_time < UINT64_MAX / 2;
         left /= 2)
        widen_columns(heatmap);
}

// Also gives the sample's position within the band.
static uint32_t band_of(struct heatmap *heatmap, const struct catalog *catalog,
                        const struct sample *sample, uint64_t *position)
{
    const struct mapping *mapping = catalog_mapping(catalog, sample->mapping);
    const struct thread *thread = mapping ? NULL : catalog_thread(catalog, sample->thread);
    uint64_t process_id = mapping ? mapping->process : thread ? thread->process : 0;
    uint64_t bias = mapping && mapping->shared ? -MAPPING_BIAS(mapping) : 0;
    *position = sample->address - bias;

    uint32_t index;
    if (!mapping)
        index = find_band(heatmap, HEAT_UNMAPPED, sample->event, process_id);
    else if (mapping->shared)
        index = find_band(heatmap, HEAT_SHARED, sample->event, mapping->shared);
    else
        index = find_band(heatmap, HEAT_MAPPING, sample->event, mapping->id);

    struct heat_band *band = &heatmap->bands.items[index];
    if (!band->weight || band->mapping != sample->mapping) {
        const struct process *process = catalog_process(catalog, process_id);
        uint64_t pid = process ? process->pid : 0;
        if (!band->weight || pid < band->pid) {
            band->mapping = sample->mapping;
            band->pid = pid;
            band->bias = bias;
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
    // A column that is narrower than a burst's slot would be empty by chance.
    while (time / heatmap->column_time >= HEAT_COLUMNS ||
           heatmap->column_time < catalog->duty.longest_slot / MICROSECOND)
        widen_columns(heatmap);

    uint64_t position;
    struct heat_cell cell = {.row = HEAT_NO_ROW,
                             .band = band_of(heatmap, catalog, sample, &position),
                             .column = time / heatmap->column_time,
                             .page_shift = sample->page_shift,
                             .page_kind = sample->page_kind,
                             .kernel = addressed && address_is_kernel(sample->address),
                             .samples = 1,
                             .weight = (double)max_u64(sample->period, 1)};
    struct heat_band *band = &heatmap->bands.items[cell.band];
    band->weight += cell.weight;
    heatmap->bands.items[band->rest].weight += cell.weight;
    if (addressed) {
        cell.row = position >> band->shift;
        band->lowest = min_u64(band->lowest, position);
        band->highest = max_u64(band->highest, position);
    }
    count_cell(heatmap, cell);
    if (heatmap->cells.count > heatmap->cell_limit)
        shrink(heatmap, BANDS_KEPT, heatmap->cell_limit / 4 * 3);
}

static void remove_folded(struct heatmap *heatmap, const bool *ended)
{
    AUTO_FREE uint32_t *numbers = xcalloc(heatmap->bands.count, sizeof(*numbers));
    uint32_t kept = 0;
    for (uint32_t i = 0; i < heatmap->bands.count; i++) {
        struct heat_band band = heatmap->bands.items[i];
        numbers[i] = ended[i] && band.folded_into != i ? UINT32_MAX : kept;
        if (numbers[i] == UINT32_MAX)
            continue;
        band.rest = numbers[band.rest]; // which comes first
        band.folded_into = numbers[band.folded_into];
        heatmap->bands.items[kept++] = band;
    }
    heatmap->bands.count = kept;
    MAP_KEEP_IF(entry, &heatmap->band_index, numbers[entry->value.number] != UINT32_MAX);
    MAP_FOR_EACH(entry, &heatmap->band_index)
        entry->value.number = numbers[entry->value.number];
    VECTOR_FOR_EACH(cell, &heatmap->cells)
        cell->band = numbers[cell->band];
    merge_cells(heatmap); // for its index
}

void heatmap_sweep(struct heatmap *heatmap, struct sweep *sweep)
{
    static const enum fact_kind named_by[] = {[HEAT_MAPPING] = FACT_MAPPING,
                                              [HEAT_SHARED] = FACT_SHARED,
                                              [HEAT_UNMAPPED] = FACT_PROCESS,
                                              [HEAT_REST] = 0};
    AUTO_FREE bool *ended = xcalloc(heatmap->bands.count, sizeof(*ended));
    MAP_FOR_EACH(entry, &heatmap->band_index) {
        const struct heat_band *band = &heatmap->bands.items[entry->value.number];
        ended[entry->value.number] = sweep_has_ended(sweep, named_by[band->kind], entry->key);
    }
    fold_cold_bands(heatmap, BANDS_KEPT, ended);
    remove_folded(heatmap, ended);
    VECTOR_FOR_EACH(band, &heatmap->bands)
        sweep_keep(sweep, FACT_MAPPING, band->mapping);
    sweep->work += heatmap->bands.count + heatmap->cells.count;
}

DEFINE_ORDER(compare_cells, struct heat_cell, COMPARE(a->band, b->band) ?: COMPARE(a->row, b->row) ?: COMPARE(a->column, b->column))

void heatmap_finish(struct heatmap *heatmap, size_t band_limit, size_t cell_limit)
{
    shrink(heatmap, band_limit, cell_limit);
    map_deinit(&heatmap->cell_index);
    VECTOR_SORT(&heatmap->cells, compare_cells);
}
