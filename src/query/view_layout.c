#include "pagesnoop/query/view_layout.h"

static const struct column part_columns[PART_COUNT] = {
    [PART_OWNER] = {"pid", NULL, CELL_ID, COLUMN_KEY, 0},
    [PART_START] = {"start", NULL, CELL_ADDRESS, COLUMN_MINOR, 0},
    [PART_END] = {"end", "SIZE", CELL_ADDRESS, 0, 0}, // text labels it with the size
    [PART_SAMPLES] = {"samples", NULL, CELL_COUNT, 0, 0},
    [PART_PERCENT] = {"percent", "SHARE", CELL_PERCENT, COLUMN_BAR, 0},
    [PART_FAULTS] = {"faults", NULL, CELL_COUNT, 0, 0},
    [PART_STALL_TIME] = {"stall_time", "STALLED", CELL_TIME, 0, 0},
    [PART_P99_STALL] = {"p99_stall", "P99", CELL_TIME, COLUMN_MINOR, 0},
    [PART_MAX_STALL] = {"max_stall", "WORST", CELL_TIME, 0, 0},
    [PART_THREADS] = {"threads", NULL, CELL_COUNT, COLUMN_HIDE_EMPTY, 0},
    [PART_WRITERS] = {"writers", NULL, CELL_COUNT, COLUMN_HIDE_EMPTY, 0},
    [PART_PAGES] = {"pages", "PAGES SAMPLED", CELL_COUNT, COLUMN_HIDE_EMPTY | COLUMN_MINOR, 0},
    [PART_HUGE_PERCENT] = {"huge_percent", "HUGE", CELL_PERCENT, COLUMN_HIDE_EMPTY, 0},
    [PART_TLB_MISSES] = {"tlb_misses", "TLB MISSES", CELL_COUNT, COLUMN_HIDE_EMPTY | COLUMN_MINOR,
                         0},
    [PART_MEAN_LATENCY] = {"mean_latency", "LATENCY", CELL_REAL, COLUMN_HIDE_EMPTY | COLUMN_MINOR,
                           0},
    [PART_TLB_MISS_PERCENT] = {"tlb_miss_percent", "MISS RATE", CELL_PERCENT,
                               COLUMN_HIDE_EMPTY | COLUMN_MINOR, 0},
};

const char *view_figure_name(size_t index)
{
    return PART_SAMPLES + index < PART_COUNT ? part_columns[PART_SAMPLES + index].name : NULL;
}

static void add_part(struct layout *layout, enum part part)
{
    const struct column *column =
        part == PART_EVENT ? &key_infos[KEY_EVENT].column : &part_columns[part];
    layout->columns[layout->count++] = (struct layout_column){.part = part, .column = column};
}

static struct error *parse_sort(struct layout *layout, const char *sort)
{
    const char *names[ARRAY_SIZE(layout->columns)];
    for (size_t i = 0; i < layout->count; i++)
        names[i] = layout->columns[i].column->name;
    return sort_order_parse(sort, names, layout->count, layout->key_columns, "percent",
                            &layout->order);
}

struct error *layout_init(struct layout *layout, const struct view_spec *spec, bool several_events)
{
    *layout = (struct layout){.order.descending = true};
    if (view_spec_tells_memory_apart(spec) && !key_list_has(&spec->keys, KEY_PID))
        add_part(layout, PART_OWNER);
    for (size_t i = 0; i < spec->keys.count; i++) {
        enum key key = spec->keys.items[i];
        layout->columns[layout->count++] =
            (struct layout_column){PART_KEY, i, &key_infos[key].column};
        if (view_key_is_memory(spec, key) && !key_is_address(key)) {
            add_part(layout, PART_START);
            add_part(layout, PART_END);
        }
    }
    if (several_events && !key_list_has(&spec->keys, KEY_EVENT))
        add_part(layout, PART_EVENT);
    layout->key_columns = layout->count;
    add_part(layout, spec->of_stalls ? PART_FAULTS : PART_SAMPLES);
    layout->order.column = layout->count;
    add_part(layout, PART_PERCENT);
    enum part last = spec->of_stalls                  ? PART_MAX_STALL
                     : view_spec_counts_threads(spec) ? PART_WRITERS
                                                      : PART_TLB_MISS_PERCENT;
    for (enum part part = spec->of_stalls ? PART_STALL_TIME : PART_PAGES; part <= last; part++)
        add_part(layout, part);
    return spec->sort ? parse_sort(layout, spec->sort) : NULL;
}

struct error *view_check(const struct view_spec *spec)
{
    struct layout layout;
    return layout_init(&layout, spec, true);
}

void view_layout_init(struct layout *layout, const struct view *view)
{
    // view_check allows sorting by `event`, which a stream of one event has no column for.
    error_destroy(layout_init(layout, &view->spec, view_has_several_events(view)));
    layout->view = view;
    layout->events = xcalloc(view->catalog->last_id[FACT_EVENT] + 1, sizeof(*layout->events));
    MAP_FOR_EACH(entry, &view->dropped)
        layout->events[entry->key] = *(const struct event_rows *)entry->value.pointer;
    for (size_t row = 0; row < view->rows.count; row++) {
        struct event_rows *event = &layout->events[row_table_record(&view->rows, row)[WORD_EVENT]];
        event->count++;
        event->weight += view_counts(view, row)->weight;
    }
}

void view_layout_deinit(struct layout *layout)
{
    free(layout->events);
}

static struct shown_process row_process(const struct view *view, size_t row)
{
    uint64_t space = row_table_record(&view->rows, row)[WORD_SPACE];
    if (!(space & SPACE_SHARED) || key_list_has_trait(&view->spec.keys, KEY_SPLITS_OBJECTS))
        return view_counts(view, row)->shown;
    // One object then has the same pid and extent in all its rows.
    uint64_t packed = map_number(&view->shown_by_space, space, 0);
    return (struct shown_process){.mapping = (uint32_t)packed, .rank = (uint32_t)(packed >> 32)};
}

const struct mapping *view_row_mapping(const struct view *view, size_t row)
{
    if (!view->tells_memory_apart)
        return NULL;
    return catalog_mapping(view->catalog, row_process(view, row).mapping);
}

uint64_t view_word_span(const struct view *view, enum key key, uint64_t word)
{
    return key_infos[key].span(view->catalog->header, word % 64);
}

static struct cell key_cell(const struct view *view, size_t number, size_t row)
{
    enum key key = view->spec.keys.items[number];
    uint64_t word = row_table_record(&view->rows, row)[view->first_key_word + number];
    if (!view_key_is_memory(&view->spec, key))
        return lookup_cell(&view->lookup, word);
    if (!key_is_address(key)) {
        const struct mapping *mapping = view_row_mapping(view, row);
        return cell_text(mapping ? mapping->name : NULL);
    }
    if (!word)
        return CELL_EMPTY;
    return cell_number(
        align_down(view_counts(view, row)->shown.address, view_word_span(view, key, word)));
}

static struct cell hardware_cell(const struct view *view, enum part part, size_t row)
{
    if (row >= view->hardware.count)
        return CELL_EMPTY;
    const struct hardware_counts *counts = &view->hardware.items[row];
    if (part == PART_TLB_MISSES)
        return counts->tlb_weight > 0 ? cell_number(counts->tlb_misses) : CELL_EMPTY;
    if (part == PART_TLB_MISS_PERCENT)
        return cell_percent(counts->miss_weight, counts->tlb_weight);
    return counts->latency_weight > 0 ? cell_real(counts->latency_sum / counts->latency_weight)
                                      : CELL_EMPTY;
}

static struct cell sharers_cell(const struct view *view, enum part part, size_t row,
                                const struct event *event)
{
    if (row >= view->sharers.count || !view->sharers.items[row].threads)
        return CELL_EMPTY;
    if (part == PART_THREADS)
        return cell_number(view->sharers.items[row].threads);
    return view->lacks_ops || !event || event->op == OP_LOAD
               ? CELL_EMPTY
               : cell_number(view->sharers.items[row].writers);
}

struct cell layout_cell(const struct layout *layout, size_t column, size_t row)
{
    const struct view *view = layout->view;
    const struct row_counts *counts = view_counts(view, row);
    uint64_t event = row_table_record(&view->rows, row)[WORD_EVENT];
    enum part part = layout->columns[column].part;
    switch (part) {
    case PART_KEY:
        return key_cell(view, layout->columns[column].key_number, row);
    case PART_OWNER: {
        uint32_t rank = row_process(view, row).rank;
        return rank ? cell_number(~rank) : CELL_EMPTY;
    }
    case PART_START:
    case PART_END: {
        const struct mapping *mapping = view_row_mapping(view, row);
        if (!mapping)
            return CELL_EMPTY;
        return cell_number(part == PART_START ? mapping->start : mapping->end);
    }
    case PART_EVENT: {
        const struct event *described = catalog_event(view->catalog, event);
        return cell_text(described ? described->name : NULL);
    }
    case PART_SAMPLES:
    case PART_FAULTS:
        return cell_number(counts->samples);
    case PART_STALL_TIME:
        return cell_number(saturate_u64(counts->weight));
    case PART_P99_STALL:
    case PART_MAX_STALL:
        return cell_number(
            latencies_percentile(&view->stalls.items[row], part == PART_P99_STALL ? 99 : 100));
    case PART_THREADS:
    case PART_WRITERS:
        return sharers_cell(view, part, row, catalog_event(view->catalog, event));
    case PART_PERCENT:
        return cell_percent(counts->weight, layout->events[event].weight);
    case PART_PAGES:
        return cell_nonzero(counts->pages);
    case PART_HUGE_PERCENT:
        if (!event_has_huge_share(catalog_event(view->catalog, event)))
            return CELL_EMPTY;
        return cell_percent(counts->huge_weight, counts->sized_weight);
    default:
        return hardware_cell(view, part, row);
    }
}

static int compare_column(const struct layout *layout, size_t column, bool descending, size_t a,
                          size_t b)
{
    struct cell first = layout_cell(layout, column, a), second = layout_cell(layout, column, b);
    int order = cell_compare(layout->columns[column].column->type, &first, &second);
    return descending && first.known && second.known ? -order : order;
}

int layout_compare_rows(const void *first, const void *second, void *context)
{
    const struct layout *layout = context;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    size_t percent = layout->key_columns + 1;
    int order = compare_column(layout, layout->order.column, layout->order.descending, a, b);
    if (!order && layout->order.column != percent)
        order = compare_column(layout, percent, true, a, b);
    for (size_t column = 0; !order && column < layout->key_columns; column++)
        order = compare_column(layout, column, false, a, b);
    return order ? order : (a > b) - (a < b);
}
