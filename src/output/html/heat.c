#include "output/html/heat.h"
#include "output/html/blocks.h"
#include "pagesnoop/base/clock.h"

#include <inttypes.h>

struct heat_writer {
    struct json *out;
    const struct html_report *report;
    VECTOR(struct heat_cell) pages; // one cell for each page size and kind that occurs
    unsigned columns;
    struct map labels; // a mapping's id to what the table of mappings calls it
};

static void find_labels(struct heat_writer *writer)
{
    const struct view_result *mappings = &writer->report->results[HTML_MAPPINGS];
    int column = table_find_column(&mappings->table, "mapping");
    for (size_t row = 0; row < mappings->table.row_count; row++)
        map_slot(&writer->labels, mappings->rows[row].mapping, 0)->pointer =
            (void *)table_row(&mappings->table, row)[column].label;
}

// The kernel's half of the address space is no size worth showing.
static void put_mapping(const struct heat_writer *writer, uint64_t id)
{
    const struct mapping *mapping = catalog_mapping(writer->report->catalog, id);
    AUTO_FREE char *label = mapping ? mapping_label(mapping) : xstrdup("unknown");
    bool sized = mapping && !address_is_kernel(mapping->start);
    html_put_text(writer->out, "name", map_pointer(&writer->labels, id, 0) ?: label);
    json_cell(writer->out, "size", CELL_SIZE,
              cell_nonzero(sized ? mapping->end - mapping->start : 0));
    json_cell(writer->out, "start", CELL_ADDRESS, cell_nonzero(sized ? mapping->start : 0));
}

static size_t page_index(struct heat_writer *writer, const struct heat_cell *cell)
{
    VECTOR_FOR_EACH(page, &writer->pages)
        if (page->page_shift == cell->page_shift && page->page_kind == cell->page_kind &&
            page->kernel == cell->kernel)
            return page - writer->pages.items;
    VECTOR_PUSH(&writer->pages, *cell);
    return writer->pages.count - 1;
}

// Takes the band's first cell. `scale` makes a sample of the mean period weigh 100, which keeps
// the numbers short.
static void put_band(struct heat_writer *writer, const struct heat_cell *cell, double scale)
{
    struct json *out = writer->out;
    const struct heat_band *band = &writer->report->heatmap.bands.items[cell->band];
    json_open(out, NULL, '{');
    put_mapping(writer, band->mapping);
    json_cell(out, "pid", CELL_ID, cell_nonzero(band->pid));
    json_cell(out, "bias", CELL_ADDRESS, cell_number(band->bias));
    html_put_number(out, "shift", band->shift);
    html_put_number(out, "folded", band->folded);
    json_open(out, "cells", '[');
    const struct heat_cell *end = cell + band->cells;
    for (uint64_t row = 0; cell < end; cell++) {
        int64_t step = cell->row == HEAT_NO_ROW ? -1 : (int64_t)(cell->row - row);
        row = cell->row;
        buffer_printf(json_member(out, NULL), "%" PRId64 ",%u,%zu,%" PRIu64 ",%" PRIu64, step,
                      cell->column, page_index(writer, cell), cell->samples,
                      max_u64((uint64_t)(cell->weight * scale + 0.5), 1));
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void put_pages(const struct heat_writer *writer)
{
    struct json *out = writer->out;
    json_open(out, "pages", '[');
    VECTOR_FOR_EACH(page, &writer->pages) {
        json_open(out, NULL, '{');
        html_put_number(out, "size", shift_size(page->page_shift));
        html_put_text(out, "kind", page_kind_names[page->page_kind]);
        json_cell(out, "kernel", CELL_BOOLEAN, cell_number(page->kernel));
        json_close(out, '}');
    }
    json_close(out, ']');
}

void html_put_heat(struct json *out, const struct html_report *report, uint64_t event,
                   uint64_t samples)
{
    const struct heatmap *heatmap = &report->heatmap;
    struct heat_writer writer = {.out = out, .report = report};
    find_labels(&writer);
    json_open(out, "heat", '{');
    json_open(out, "regions", '[');
    for (size_t i = 0; i < heatmap->cells.count;) {
        const struct heat_cell *cell = &heatmap->cells.items[i];
        const struct heat_band *band = &heatmap->bands.items[cell->band];
        if (band->event == event)
            put_band(&writer, cell,
                     100 * (double)samples / heatmap->bands.items[band->rest].weight);
        i += band->cells;
    }
    json_close(out, ']');
    put_pages(&writer);
    // All events have the same time axis.
    VECTOR_FOR_EACH(cell, &heatmap->cells)
        writer.columns = max_u64(writer.columns, cell->column + 1);
    html_put_number(out, "columns", writer.columns);
    json_cell(out, "startTime", CELL_TIME, cell_number(heatmap->start * MICROSECOND));
    json_cell(out, "columnTime", CELL_TIME, cell_number(heatmap->column_time * MICROSECOND));
    json_close(out, '}');
    VECTOR_FREE(&writer.pages);
    map_deinit(&writer.labels);
}
