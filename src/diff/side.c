#include "pagesnoop/diff/side.h"

#include "pagesnoop/base/clock.h"

#include <string.h>

#define SHORTEST_SLICE (4 * MILLISECOND)

static bool holds_text(enum cell_type type)
{
    return type == CELL_NAME || type == CELL_TEXT;
}

static uint64_t hash_cells(const struct table *keys, const struct cell *cells)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < keys->columns.count; i++) {
        uint64_t value = 0;
        if (cells[i].known)
            value = holds_text(keys->columns.items[i].type)
                        ? hash_bytes(cells[i].text, strlen(cells[i].text))
                        : cells[i].number + 1;
        hash = hash_u64(hash + i) ^ value;
    }
    return hash;
}

static bool same_cells(const struct table *keys, const struct cell *a, const struct cell *b)
{
    for (size_t i = 0; i < keys->columns.count; i++)
        if (cell_compare(keys->columns.items[i].type, &a[i], &b[i]))
            return false;
    return true;
}

static size_t event_index(struct diff_side *side, uint64_t id)
{
    const struct event *event = catalog_event(&side->collector.catalog, id);
    const char *name = event ? event->name : "";
    for (size_t i = 0; i < side->events.count; i++)
        if (!strcmp(side->events.items[i].name, name))
            return i;
    VECTOR_PUSH(&side->events,
                (struct side_event){.name = table_keep(&side->keys, name), .id = id});
    return side->events.count - 1;
}

static void add_row(struct diff_side *side, const struct cell *cells, uint64_t event)
{
    struct cell *kept = table_add_row(&side->keys);
    for (size_t i = 0; i < side->keys.columns.count; i++) {
        kept[i] = cells[i];
        kept[i].label = table_keep(&side->keys, cells[i].label);
        if (cells[i].known && holds_text(side->keys.columns.items[i].type))
            kept[i].text = table_keep(&side->keys, cells[i].text);
    }
    struct side_row row = {.event = event_index(side, event)};
    VECTOR_PUSH(&side->rows, row);
}

static struct side_row *row_for(struct diff_side *side, const struct cell *cells, uint64_t event)
{
    uint64_t hash = hash_cells(&side->keys, cells);
    for (uint64_t collisions = 0;; collisions++) {
        union map_value *slot = map_slot(&side->row_by_hash, hash, collisions);
        if (!slot->number) {
            add_row(side, cells, event);
            slot->number = side->rows.count;
        }
        if (same_cells(&side->keys, cells, table_row(&side->keys, slot->number - 1)))
            return &side->rows.items[slot->number - 1];
    }
}

// Moves what the view has gathered into the rows.
static void absorb_recent(struct diff_side *side)
{
    struct view_result result;
    view_finish(side->recent, &result);
    size_t time_column = result.key_columns - 1;
    if (!side->keys.columns.count)
        table_add_columns(&side->keys, result.table.columns.items,
                          result.key_columns - side->sliced);
    for (size_t i = 0; i < result.table.row_count; i++) {
        const struct view_row *figures = &result.rows[i];
        const struct cell *cells = table_row(&result.table, i);
        size_t slice =
            side->sliced ? min_u64(cells[time_column].number / side->spec.interval, SLICE_COUNT - 1)
                         : 0;
        struct side_row *row = row_for(side, cells, figures->event);
        row->slices.weights[slice] += figures->weight;
        row->huge_weight += figures->huge_weight;
        row->sized_weight += figures->sized_weight;
        struct side_event *event = &side->events.items[row->event];
        event->slices.weights[slice] += figures->weight;
        event->samples += figures->samples;
    }
    view_result_deinit(&result);
    view_destroy(TAKE(side->recent));
}

static bool slices_reach(const struct diff_side *side, uint64_t microseconds)
{
    return microseconds / SLICE_COUNT < side->spec.interval / MICROSECOND ||
           side->spec.interval > UINT64_MAX / 2;
}

// The length of a stream is not known until it ends, so slices double whenever it outgrows them.
static void widen_slices(struct diff_side *side, uint64_t microseconds)
{
    if (slices_reach(side, microseconds))
        return;
    absorb_recent(side);
    while (!slices_reach(side, microseconds)) {
        side->spec.interval *= 2;
        VECTOR_FOR_EACH(row, &side->rows)
            slices_halve(&row->slices);
        VECTOR_FOR_EACH(event, &side->events)
            slices_halve(&event->slices);
    }
    side->recent = view_create(&side->spec, &side->collector.catalog);
}

static struct error *slice_samples(struct sink *sink, const struct batch *batch)
{
    struct diff_side *side = CONTAINER_OF(sink, struct diff_side, slicer);
    uint64_t latest = 0;
    for (size_t i = 0; side->sliced && i < batch->count; i++)
        latest = max_u64(latest, batch->columns[SAMPLE_TIME][i]);
    if (side->sliced)
        widen_slices(side, latest);
    view_add(side->recent, batch);
    return side->unaddressed.sink.samples(&side->unaddressed.sink, batch);
}

void diff_side_init(struct diff_side *side, const struct view_spec *spec)
{
    struct view_spec overall = {.filter = spec->filter, .by_name = true, .skip_pages = true};
    *side = (struct diff_side){.spec = overall, .sliced = !key_list_has(&spec->keys, KEY_TIME)};
    side->spec.keys = spec->keys;
    key_list_add(&side->spec.keys, KEY_EVENT);
    if (side->sliced) {
        key_list_add(&side->spec.keys, KEY_TIME);
        side->spec.interval = SHORTEST_SLICE;
    }
    collector_init(&side->collector);
    side->overall = collector_add_view(&side->collector, &overall);
    side->recent = view_create(&side->spec, &side->collector.catalog);
    unaddressed_sites_init(&side->unaddressed);
    side->slicer =
        (struct sink){.columns = view_columns(&side->spec) | side->unaddressed.sink.columns,
                      .samples = slice_samples};
    collector_chain(&side->collector, &side->slicer);
}

void diff_side_finish(struct diff_side *side)
{
    absorb_recent(side);
    struct view_result result;
    view_finish(side->overall, &result);
    side->summary = result.summary;
    view_result_deinit(&result);
    unaddressed_sites_warn(&side->unaddressed, &side->summary, &side->collector.catalog);
}

void diff_side_deinit(struct diff_side *side)
{
    view_destroy(side->recent);
    unaddressed_sites_deinit(&side->unaddressed);
    collector_deinit(&side->collector);
    table_deinit(&side->keys);
    VECTOR_FREE(&side->rows);
    VECTOR_FREE(&side->events);
    map_deinit(&side->row_by_hash);
}
