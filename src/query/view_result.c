#include "pagesnoop/base/units.h"
#include "pagesnoop/query/view_layout.h"

#include <inttypes.h>
#include <string.h>

// Returns the first `wanted` rows in order. For a few of many, most take a single comparison.
static uint32_t *choose_rows(struct layout *layout, size_t wanted)
{
    size_t total = layout->view->rows.count, room = min_u64(total, 2 * wanted + 256);
    uint32_t *order = xcalloc(room + 1, sizeof(*order));
    size_t count = 0;
    bool pruned = false;
    for (uint32_t row = 0; row < total; row++) {
        if (count == room) {
            qsort_r(order, count, sizeof(*order), layout_compare_rows, layout);
            count = wanted;
            pruned = true;
        }
        if (!pruned || layout_compare_rows(&row, &order[wanted - 1], layout) < 0)
            order[count++] = row;
    }
    qsort_r(order, count, sizeof(*order), layout_compare_rows, layout);
    return order;
}

// A .bss is anonymous memory: only the variables in it tell whose it is.
static char *row_mapping_label(const struct view *view, size_t row)
{
    const struct mapping *mapping = view_row_mapping(view, row);
    return mapping_label_with(view->catalog, mapping, map_number(&view->variables, mapping->id, 0));
}

static void label_key(const struct view *view, size_t number, size_t row, struct table *table,
                      struct cell *cell)
{
    enum key key = view->spec.keys.items[number];
    if (!view_key_is_memory(&view->spec, key)) {
        cell->label = table_keep(table, cell->label);
    } else if (!key_is_address(key)) {
        AUTO_FREE char *label = row_mapping_label(view, row);
        cell->label = table_keep(table, label);
    } else if (key_spans_page(key) && !key_list_has(&view->spec.keys, KEY_PAGE_SIZE)) {
        uint64_t word = row_table_record(&view->rows, row)[view->first_key_word + number];
        cell->label = table_printf(table, "%#" PRIx64 " %3s", cell->number,
                                   format_size(view_word_span(view, key, word)).text);
    }
}

// Where most samples found a new page, the count follows the samples and not the memory in use.
static bool has_seen_few_pages(const struct view *view, size_t row)
{
    enum {
        FEWEST_PAGES = 20
    };
    const struct row_counts *counts = view_counts(view, row);
    const struct event *event =
        catalog_event(view->catalog, row_table_record(&view->rows, row)[WORD_EVENT]);
    return counts->pages >= FEWEST_PAGES && 4 * counts->pages > counts->samples &&
           !(event && event->meaning == MEANING_FAULT && event->period == 1);
}

static void add_cells(const struct layout *layout, size_t row, struct table *table)
{
    struct cell *cells = table_add_row(table);
    for (size_t i = 0; i < layout->count; i++) {
        const struct layout_column *column = &layout->columns[i];
        cells[i] = layout_cell(layout, i, row);
        if (!cells[i].known)
            continue;
        if (cell_type_is_text(column->column->type))
            cells[i].text = table_keep(table, cells[i].text);
        if (column->part == PART_KEY)
            label_key(layout->view, column->key_number, row, table, &cells[i]);
        else if (column->part == PART_PAGES && has_seen_few_pages(layout->view, row))
            cells[i].label = table_printf(table, "over %s", format_count(cells[i].number).text);
        else if (column->column->type == CELL_TIME)
            cells[i].label = table_keep(table, format_latency(cells[i].number).text);
        if (column->part == PART_END && address_is_kernel(cells[i - 1].number))
            cells[i].label = "-"; // half of the address space is no useful size
        else if (column->part == PART_END)
            cells[i].label =
                table_keep(table, format_size(cells[i].number - cells[i - 1].number).text);
    }
}

static struct filter_pin pin_of(const struct view *view, size_t row)
{
    const uint64_t *words = row_table_record(&view->rows, row);
    struct filter_pin pin = {.space = words[WORD_SPACE], .by_process = !view->merges_shared};
    for (size_t i = 0; i < view->spec.keys.count; i++) {
        enum key key = view->spec.keys.items[i];
        uint64_t word = words[view->first_key_word + i];
        if (view_key_is_memory(&view->spec, key) && !key_is_address(key) &&
            word != MERGED_MAPPINGS) {
            pin.mapping = word;
            pin.unmapped = !word;
        }
        if (!key_is_address(key) || !word)
            continue;
        uint64_t span = view_word_span(view, key, word);
        if (key_spans_page(key))
            pin.page_size = span;
        if (pin.bounded && pin.last - pin.first < span)
            continue;
        pin.bounded = true;
        pin.first = key_spans_page(key) ? align_down(word, 64) : word - 1;
        pin.last = pin.first + (span - 1);
    }
    return pin;
}

static struct view_row describe_row(const struct layout *layout, size_t row)
{
    const struct view *view = layout->view;
    const struct row_counts *counts = view_counts(view, row);
    uint64_t event = row_table_record(&view->rows, row)[WORD_EVENT];
    bool has_share = event_has_huge_share(catalog_event(view->catalog, event));
    const struct mapping *mapping = view_row_mapping(view, row);
    return (struct view_row){
        .event = event,
        .samples = counts->samples,
        .weight = counts->weight,
        .event_weight = layout->events[event].weight,
        .event_rows = layout->events[event].count,
        .huge_weight = has_share ? counts->huge_weight : 0,
        .sized_weight = has_share ? counts->sized_weight : 0,
        .mapping = mapping ? mapping->id : 0,
        .pin = view->tells_memory_apart ? pin_of(view, row) : (struct filter_pin){0},
    };
}

// Less 1, so that the unknown comes last.
DEFINE_ORDER(compare_shares, struct size_share,
             COMPARE(a->page_size - 1, b->page_size - 1) ?: COMPARE(a->page_kind, b->page_kind))

static void attach_sizes(const struct view *view, const uint32_t *order, struct view_result *result)
{
    AUTO_FREE size_t *starts = xcalloc(view->rows.count + 1, sizeof(*starts));
    MAP_FOR_EACH(entry, &view->sizes)
        starts[entry->key]++;
    for (size_t row = 0; row < view->rows.count; row++)
        starts[row + 1] += starts[row];
    result->shares = xcalloc(view->shares.count + 1, sizeof(*result->shares));
    MAP_FOR_EACH(entry, &view->sizes)
        result->shares[--starts[entry->key]] = view->shares.items[entry->value.number - 1];

    for (size_t i = 0; i < result->table.row_count; i++) {
        struct size_share *sizes = result->shares + starts[order[i]];
        result->rows[i].sizes = sizes;
        result->rows[i].size_count = starts[order[i] + 1] - starts[order[i]];
        qsort(sizes, result->rows[i].size_count, sizeof(*sizes), compare_shares);
    }
}

void view_finish(struct view *view, struct view_result *result)
{
    const struct catalog *catalog = view->catalog;
    lookup_find_collisions(&view->lookup, &view->rows, &view->spec.keys, view->first_key_word);
    lookups_qualify(&(struct lookup *){&view->lookup}, 1);
    AUTO(view_layout_deinit) struct layout layout;
    view_layout_init(&layout, view);

    size_t count = min_u64(view->rows.count, view->spec.limit ? view->spec.limit : SIZE_MAX);
    *result = (struct view_result){.rows = xcalloc(count + 1, sizeof(*result->rows)),
                                   .keys = view->spec.keys,
                                   .key_columns = layout.key_columns,
                                   .summary = summary_builder_finish(&view->summary, catalog)};
    if (view_has_several_events(view))
        key_list_add(&result->keys, KEY_EVENT);
    for (size_t i = 0; i < layout.count; i++)
        table_add_columns(&result->table, layout.columns[i].column, 1);

    AUTO_FREE uint32_t *order = choose_rows(&layout, count);
    for (size_t i = 0; i < count; i++) {
        add_cells(&layout, order[i], &result->table);
        result->rows[i] = describe_row(&layout, order[i]);
    }
    result->table.omitted = view->rows.count - count;
    MAP_FOR_EACH(entry, &view->dropped)
        result->table.omitted += ((const struct event_rows *)entry->value.pointer)->count;
    result->pins_memory = view->tells_memory_apart;
    if (view->spec.split_sizes)
        attach_sizes(view, order, result);
}

void view_result_deinit(struct view_result *result)
{
    table_deinit(&result->table);
    free(result->rows);
    free(result->shares);
    *result = (struct view_result){0};
}

void view_result_pin(const struct view_result *result, size_t row, struct filter *filter)
{
    const struct filter_pin *pin = &result->rows[row].pin;
    if (result->pins_memory)
        VECTOR_PUSH(&filter->pins, *pin);
    for (size_t i = 0; i < result->keys.count; i++) {
        enum key key = result->keys.items[i];
        int column = table_find_column(&result->table, key_infos[key].column.name);
        const struct cell *cell = &table_row(&result->table, row)[column];
        bool pinned = key_infos[key].traits & KEY_HAS_EXTENT
                          ? table_find_column(&result->table, "start") >= 0
                          : key_is_address(key) && cell->known;
        if (!pinned)
            filter_add_cell(filter, key, cell);
    }
}
