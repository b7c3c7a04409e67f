#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/html_data.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/output/report_header.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_EVENTS = 16,
    MOST_WARNINGS = 20,
    LONGEST_TEXT = 600, // bytes
};

struct page_data {
    struct json *out;
    const struct html_report *report;
    const struct catalog *catalog;
    size_t row_limit;
    VECTOR(uint64_t) events;
    size_t omitted_events;
    VECTOR(struct heat_cell) pages; // one cell for each page size and kind that occurs
    unsigned columns;
    struct map mapping_rows; // (mapping) to its row in the table of mappings
};

static void put_number(struct json *out, const char *key, uint64_t number)
{
    json_cell(out, key, CELL_COUNT, cell_number(number));
}

// Without a key it is an item of a list, where NULL is left out.
static void put_text(struct json *out, const char *key, const char *text)
{
    size_t length = text ? strnlen(text, LONGEST_TEXT) : 0;
    AUTO_FREE char *start =
        text ? xasprintf("%.*s%s", (int)length, text, text[length] ? "..." : "") : NULL;
    if (text || key)
        json_cell(out, key, CELL_TEXT, (struct cell){.text = start, .known = text});
}

static void put_and_free(struct json *out, const char *key, char *text)
{
    put_text(out, key, text);
    free(text);
}

static struct cell cell_named(const struct table *table, size_t row, const char *name)
{
    int column = table_find_column(table, name);
    return column < 0 ? CELL_EMPTY : table_row(table, row)[column];
}

// The keys of one row as text shows them, or with `titles` the names of those keys.
static char *join_keys(const struct view_result *result, size_t row, bool titles)
{
    AUTO_BUFFER struct buffer joined = {0};
    for (size_t i = 0; i < result->key_columns; i++) {
        const struct column *column = &result->table.columns.items[i];
        if (column->flags & COLUMN_HIDDEN || !strcmp(column->name, "event"))
            continue;
        buffer_printf(&joined, "%s", joined.size ? " / " : "");
        if (titles)
            buffer_printf(&joined, "%s", column->name);
        else
            cell_append_text(&joined, column, &table_row(&result->table, row)[i], true);
    }
    return xstrdup(buffer_text(&joined));
}

static void index_mappings(struct page_data *data)
{
    const struct view_result *mappings = &data->report->results[HTML_MAPPINGS];
    for (size_t row = 0; row < mappings->table.row_count; row++)
        map_slot(&data->mapping_rows, mappings->rows[row].mapping, 0)->number = row;
}

// The table's label says the most.
static char *mapping_name(const struct page_data *data, const struct mapping *mapping)
{
    if (!mapping)
        return xstrdup("unknown");
    const struct table *table = &data->report->results[HTML_MAPPINGS].table;
    const union map_value *row = map_find(&data->mapping_rows, mapping->id, 0);
    const char *label = row ? cell_named(table, row->number, "mapping").label : NULL;
    return label ? xstrdup(label) : mapping_label(mapping);
}

// The kernel's half of the address space is no size worth showing.
static void put_mapping(struct page_data *data, const struct mapping *mapping)
{
    struct json *out = data->out;
    bool sized = mapping && !address_is_kernel(mapping->start);
    put_and_free(out, "name", mapping_name(data, mapping));
    json_cell(out, "size", CELL_SIZE, cell_nonzero(sized ? mapping->end - mapping->start : 0));
}

static void put_mapping_keys(struct page_data *data, const struct view_result *result, size_t row)
{
    const struct mapping *mapping = catalog_mapping(data->catalog, result->rows[row].mapping);
    put_mapping(data, mapping);
    put_text(data->out, "path", mapping ? mapping->name : NULL);
    json_cell(data->out, "pid", CELL_ID, cell_named(&result->table, row, "pid"));
    json_cell(data->out, "start", CELL_ADDRESS, cell_named(&result->table, row, "start"));
}

static void put_row(struct page_data *data, enum html_table which, size_t row)
{
    struct json *out = data->out;
    const struct view_result *result = &data->report->results[which];
    const struct table *table = &result->table;
    json_open(out, NULL, '{');
    if (which == HTML_MAPPINGS) {
        put_mapping_keys(data, result, row);
    } else if (which == HTML_CHOSEN) {
        put_and_free(out, "name", join_keys(result, row, false));
    } else {
        struct cell name = table_row(table, row)[which == HTML_SIZES ? 1 : 0];
        put_text(out, "name", name.known ? name.text : NULL);
    }
    for (size_t i = result->key_columns; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        if (table_row(table, row)[i].known)
            json_cell(out, column->name, column->type, table_row(table, row)[i]);
    }
    const struct view_row *figures = &result->rows[row];
    json_open(out, "split", '[');
    for (size_t i = 0; i < figures->size_count; i++) {
        json_open(out, NULL, '[');
        put_number(out, NULL, figures->sizes[i].page_size);
        json_cell(out, NULL, CELL_PERCENT,
                  cell_percent(figures->sizes[i].weight, figures->event_weight));
        json_close(out, ']');
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void put_table(struct page_data *data, const char *key, enum html_table which,
                      uint64_t event)
{
    const struct view_result *result = &data->report->results[which];
    size_t rows = 0;
    json_open(data->out, key, '{');
    json_open(data->out, "rows", '[');
    for (size_t row = 0; row < result->table.row_count; row++)
        if (result->rows[row].event == event && rows++ < data->row_limit)
            put_row(data, which, row);
    json_close(data->out, ']');
    put_number(data->out, "omitted", rows - min_u64(rows, data->row_limit));
    json_close(data->out, '}');
}

static size_t page_index(struct page_data *data, const struct heat_cell *cell)
{
    VECTOR_FOR_EACH(page, &data->pages)
        if (page->page_shift == cell->page_shift && page->page_kind == cell->page_kind &&
            page->kernel == cell->kernel)
            return page - data->pages.items;
    VECTOR_PUSH(&data->pages, *cell);
    return data->pages.count - 1;
}

// Takes the band's first cell. `scale` makes a sample of the mean period weigh 100, which keeps
// the numbers short.
static void put_band(struct page_data *data, const struct heat_cell *cell, double scale)
{
    struct json *out = data->out;
    const struct heatmap *heatmap = &data->report->heatmap;
    const struct heat_band *band = &heatmap->bands.items[cell->band];
    json_open(out, NULL, '{');
    put_mapping(data, catalog_mapping(data->catalog, band->mapping));
    json_cell(out, "pid", CELL_ID, cell_nonzero(band->pid));
    json_cell(out, "origin", CELL_ADDRESS, cell_number(band->origin));
    put_number(out, "shift", band->shift);
    put_number(out, "folded", band->folded);
    json_open(out, "cells", '[');
    const struct heat_cell *end = cell + band->cells;
    for (uint64_t row = 0; cell < end; cell++) {
        int64_t step = cell->row == HEAT_NO_ROW ? -1 : (int64_t)(cell->row - row);
        row = cell->row;
        buffer_printf(json_member(out, NULL), "%" PRId64 ",%u,%zu,%" PRIu64 ",%" PRIu64, step,
                      cell->column, page_index(data, cell), cell->samples,
                      max_u64((uint64_t)(cell->weight * scale + 0.5), 1));
        data->columns = max_u64(data->columns, cell->column + 1);
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void put_bands(struct page_data *data, uint64_t event, uint64_t samples)
{
    const struct heatmap *heatmap = &data->report->heatmap;
    json_open(data->out, "regions", '[');
    for (size_t i = 0; i < heatmap->cells.count;) {
        const struct heat_cell *cell = &heatmap->cells.items[i];
        const struct heat_band *band = &heatmap->bands.items[cell->band];
        const struct heat_band *whole = &heatmap->bands.items[band->rest];
        if (band->event == event)
            put_band(data, cell, 100 * (double)samples / whole->weight);
        i += band->cells;
    }
    json_close(data->out, ']');
}

static void put_event(struct page_data *data, uint64_t id)
{
    struct json *out = data->out;
    const struct event *event = catalog_event(data->catalog, id);
    const struct view_result *sizes = &data->report->results[HTML_SIZES];
    struct view_row total = {0};
    double unsized_weight = 0;
    for (size_t i = 0; i < sizes->table.row_count; i++) {
        const struct view_row *row = &sizes->rows[i];
        if (row->event != id)
            continue;
        total.samples += row->samples;
        total.weight += row->weight;
        unsized_weight += row->sizes[0].page_size ? 0 : row->weight;
        total.huge_weight += row->huge_weight;
        total.sized_weight += row->sized_weight;
    }
    json_open(out, NULL, '{');
    put_text(out, "name", event->name);
    json_cell(out, "samples", CELL_COUNT, cell_number(total.samples));
    json_cell(out, "countsHuge", CELL_BOOLEAN, cell_number(event->meaning != MEANING_FAULT));
    bool is_headline = id == sizes->summary.huge_event,
         is_open = is_headline && report_share_is_open(&sizes->summary);
    json_cell(out, "hugePercent", CELL_PERCENT,
              is_open ? CELL_EMPTY : cell_percent(total.huge_weight, total.sized_weight));
    json_cell(out, "coverage", CELL_PERCENT,
              is_headline ? evidence_coverage(&sizes->summary.evidence) : CELL_EMPTY);
    json_cell(out, "hugePercentLarge", CELL_PERCENT,
              is_headline && !is_open ? huge_share_percent(&sizes->summary.large) : CELL_EMPTY);
    json_cell(out, "unsizedPercent", CELL_PERCENT, cell_percent(unsized_weight, total.weight));
    put_table(data, "sizes", HTML_SIZES, id);
    put_table(data, "mappings", HTML_MAPPINGS, id);
    put_table(data, "variables", HTML_VARIABLES, id);
    put_table(data, "functions", HTML_FUNCTIONS, id);
    put_table(data, "chosen", HTML_CHOSEN, id);
    put_bands(data, id, total.samples);
    json_close(out, '}');
}

// The event of the headline comes first.
static void choose_events(struct page_data *data)
{
    const struct view_result *sizes = &data->report->results[HTML_SIZES];
    AUTO(map_deinit) struct map seen = {0};
    for (size_t row = 0; row <= sizes->table.row_count; row++) {
        uint64_t event = row ? sizes->rows[row - 1].event : sizes->summary.huge_event;
        if (!event || map_slot(&seen, event, 0)->number++)
            continue;
        if (data->events.count < MOST_EVENTS)
            VECTOR_PUSH(&data->events, event);
        else
            data->omitted_events++;
    }
}

static void put_events(struct page_data *data)
{
    struct json *out = data->out;
    const struct heatmap *heatmap = &data->report->heatmap;
    json_open(out, "events", '[');
    VECTOR_FOR_EACH(event, &data->events)
        put_event(data, *event);
    json_close(out, ']');
    json_open(out, "pages", '[');
    VECTOR_FOR_EACH(page, &data->pages) {
        json_open(out, NULL, '{');
        put_number(out, "size", shift_size(page->page_shift));
        put_text(out, "kind", page_kind_names[page->page_kind]);
        json_cell(out, "kernel", CELL_BOOLEAN, cell_number(page->kernel));
        json_close(out, '}');
    }
    json_close(out, ']');
    json_cell(out, "startTime", CELL_TIME, cell_number(heatmap->start * MICROSECOND));
    json_cell(out, "columnTime", CELL_TIME, cell_number(heatmap->column_time * MICROSECOND));
    put_number(out, "columns", data->columns);
}

static void put_context(struct json *out, const struct header *header)
{
    json_open(out, "context", '[');
    time_t start = header->start_time / SECOND;
    struct tm calendar;
    char date[64];
    if (start && gmtime_r(&start, &calendar) &&
        strftime(date, sizeof(date), "%Y-%m-%d %H:%M UTC", &calendar))
        put_text(out, NULL, date);
    put_text(out, NULL, header->hostname);
    put_text(out, NULL, header->kernel_release);
    put_text(out, NULL, header->architecture);
    json_close(out, ']');
}

static void put_warnings(struct page_data *data, const struct summary *summary)
{
    struct json *out = data->out;
    const struct catalog *catalog = data->catalog;
    json_open(out, "warnings", '[');
    put_and_free(out, NULL, report_why_empty(catalog, summary));
    put_and_free(out, NULL, report_doubt(catalog, summary));
    if (!summary->complete)
        put_text(out, NULL, "The recording is incomplete: it was cut off.");
    if (summary->lost || summary->throttled)
        put_and_free(out, NULL,
                     xasprintf("Shares may be skewed. Records lost: %s. Times throttled: %s.",
                               format_count(summary->lost).text,
                               format_count(summary->throttled).text));
    if (data->omitted_events)
        put_and_free(out, NULL, xasprintf("Events left out: %zu.", data->omitted_events));
    // Latest first: those about the whole recording come at its end.
    for (size_t i = 1; i <= min_u64(catalog->warnings.count, MOST_WARNINGS); i++)
        put_text(out, NULL, catalog->warnings.items[catalog->warnings.count - i]->text);
    json_close(out, ']');
}

static void put_prose(struct page_data *data)
{
    struct json *out = data->out;
    const struct summary *summary = &data->report->results[HTML_SIZES].summary;
    put_and_free(out, "title", report_title(data->catalog, summary));
    put_text(out, "producer", "pagesnoop " PAGESNOOP_VERSION);
    put_context(out, data->catalog->header);
    put_text(out, "filter", data->report->filter ? data->report->filter->description : NULL);
    json_open(out, "notes", '[');
    put_and_free(out, NULL, report_meaning(data->catalog));
    put_and_free(out, NULL, report_counts(summary));
    put_and_free(out, NULL, report_causes(summary));
    json_close(out, ']');
    put_warnings(data, summary);
}

void html_append_data(struct buffer *text, const struct html_report *report, size_t row_limit)
{
    struct json *out = &(struct json){.out = text, .compact = true};
    struct page_data data = {
        .out = out, .report = report, .catalog = report->catalog, .row_limit = row_limit};
    choose_events(&data);
    index_mappings(&data);
    json_open(out, NULL, '{');
    put_prose(&data);
    put_and_free(out, "chosenTitle", join_keys(&report->results[HTML_CHOSEN], 0, true));
    put_number(out, "basePageSize", data.catalog->header->base_page_size);
    put_number(out, "pmdSize", data.catalog->header->pmd_size);
    put_events(&data);
    json_close(out, '}');
    VECTOR_FREE(&data.events);
    VECTOR_FREE(&data.pages);
    map_deinit(&data.mapping_rows);
}
