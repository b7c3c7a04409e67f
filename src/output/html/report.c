#include "output/html/blocks.h"
#include "output/html/flame.h"
#include "output/html/heat.h"
#include "output/type_text.h"
#include "pagesnoop/advice/time_window.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/answer_text.h"
#include "pagesnoop/output/html.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/output/report_text.h"
#include "pagesnoop/output/stall_text.h"

#include <string.h>

enum {
    MOST_EVENTS = 16,
    MOST_WARNINGS = 20,
    BANDS_SHOWN = 200,
    CALLS_SHOWN = 10000
};

const struct key_list html_table_keys[HTML_TABLE_COUNT] = {
    [HTML_SIZES] = {{KEY_PAGE_SIZE, KEY_PAGE_KIND}, 2},
    [HTML_OWNERS] = {{KEY_OWNER}, 1},
    [HTML_MAPPINGS] = {{KEY_MAPPING}, 1},
    [HTML_ORIGINS] = {{KEY_ORIGIN}, 1},
    [HTML_VARIABLES] = {{KEY_VARIABLE}, 1},
    [HTML_FUNCTIONS] = {{KEY_FUNCTION}, 1},
};

static const struct {
    const char *id, *title;
} cards[HTML_TABLE_COUNT] = {
    [HTML_SIZES] = {"sizes", "Page sizes"},
    [HTML_CHOSEN] = {"chosen", NULL},
    [HTML_OWNERS] = {"owners", "Owners"},
    [HTML_MAPPINGS] = {"mappings", "Mappings"},
    [HTML_ORIGINS] = {"origins", "Who built the memory"},
    [HTML_VARIABLES] = {"variables", "Variables"},
    [HTML_FUNCTIONS] = {"functions", "Functions"},
};

struct report_writer {
    const struct html_report *report;
    const struct summary *summary;
    size_t row_limit, call_limit;
    VECTOR(uint64_t) events;
    size_t omitted_events;
    struct json *out;
    struct printer printer; // into whichever array is open
};

// As --by takes them.
static char *join_keys(const struct key_list *keys)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i] != KEY_EVENT || keys->count == 1)
            buffer_printf(&joined, "%s%s", joined.size ? "," : "", key_infos[keys->items[i]].name);
    return buffer_text(&joined);
}

// The column `end` reads as a size, and so it must sort as one.
static void turn_ends_into_sizes(struct table *table)
{
    int end = table_find_column(table, "end");
    if (end < 0)
        return;
    table->columns.items[end].type = CELL_SIZE;
    for (size_t row = 0; row < table->row_count; row++)
        table_row(table, row)[end].number -= table_row(table, row)[end - 1].number;
}

static void put_table(struct report_writer *writer, enum html_table which, uint64_t event)
{
    struct json *out = writer->out;
    const struct view_result *result = &writer->report->results[which];
    AUTO_FREE char *keys = join_keys(&result->keys);
    AUTO_FREE char *by_keys = xasprintf("By %s", keys);
    json_open(out, NULL, '{');
    html_put_text(out, "id", cards[which].id);
    html_put_text(out, "title", cards[which].title ?: by_keys);
    html_put_text(out, "keys", keys);

    AUTO_TABLE struct table table = {0};
    size_t width = result->table.columns.count;
    table_add_columns(&table, result->table.columns.items, width);
    json_open(out, "splits", '[');
    for (size_t row = 0; row < result->table.row_count; row++) {
        if (result->rows[row].event != event)
            continue;
        if (table.row_count == writer->row_limit)
            break;
        memcpy(table_add_row(&table), table_row(&result->table, row), width * sizeof(struct cell));
        const struct view_row *figures = &result->rows[row];
        html_put_split(out, figures->sizes, figures->size_count, figures->event_weight);
        table.omitted = figures->event_rows - table.row_count;
    }
    json_close(out, ']');
    turn_ends_into_sizes(&table);
    int event_column = table_find_column(&table, "event");
    if (event_column >= 0 && result->key_columns > 1)
        table.columns.items[event_column].flags |= COLUMN_HIDDEN;

    json_open(out, "blocks", '[');
    print_view_table(&writer->printer, writer->report->catalog, &result->keys, &table);
    json_close(out, ']');
    json_close(out, '}');
}

// Returns the event's samples.
static uint64_t put_figures(struct report_writer *writer, uint64_t event)
{
    struct json *out = writer->out;
    const struct view_result *sizes = &writer->report->results[HTML_SIZES];
    const struct summary *summary = writer->summary;
    struct view_row total = {0};
    double unsized_weight = 0;
    for (size_t i = 0; i < sizes->table.row_count; i++) {
        const struct view_row *row = &sizes->rows[i];
        if (row->event != event)
            continue;
        total.samples += row->samples;
        total.weight += row->weight;
        unsized_weight += row->sizes[0].page_size ? 0 : row->weight;
        total.huge_weight += row->huge_weight;
        total.sized_weight += row->sized_weight;
    }
    bool is_headline = event == summary->huge_event,
         is_open = is_headline && summary_share_is_open(summary);
    html_put_number(out, "samples", total.samples);
    json_cell(out, "rough", CELL_BOOLEAN, cell_number(total.samples < FEW_SAMPLES));
    json_cell(out, "hugePercent", CELL_PERCENT,
              is_open ? CELL_EMPTY : cell_percent(total.huge_weight, total.sized_weight));
    json_cell(out, "coverage", CELL_PERCENT,
              is_headline ? evidence_coverage(&summary->evidence) : CELL_EMPTY);
    json_cell(out, "hugePercentLarge", CELL_PERCENT,
              is_headline && !is_open ? huge_share_percent(&summary->large) : CELL_EMPTY);
    json_cell(out, "unsizedPercent", CELL_PERCENT, cell_percent(unsized_weight, total.weight));
    return total.samples;
}

static void put_event(struct report_writer *writer, uint64_t id)
{
    struct json *out = writer->out;
    const struct event *event = catalog_event(writer->report->catalog, id);
    json_open(out, NULL, '{');
    html_put_text(out, "name", event->name);
    json_cell(out, "countsHuge", CELL_BOOLEAN, cell_number(event_has_huge_share(event)));
    uint64_t samples = put_figures(writer, id);
    json_open(out, "tables", '[');
    for (enum html_table table = 0; table < HTML_TABLE_COUNT; table++)
        if (writer->report->results[table].keys.count)
            put_table(writer, table, id);
    json_close(out, ']');
    html_put_heat(out, writer->report, id, samples);
    html_put_flame(out, writer->report->stacks, id, writer->call_limit);
    json_close(out, '}');
}

// The event of the headline comes first.
static void choose_events(struct report_writer *writer)
{
    const struct view_result *sizes = &writer->report->results[HTML_SIZES];
    AUTO(map_deinit) struct map seen = {0};
    for (size_t row = 0; row <= sizes->table.row_count; row++) {
        uint64_t event = row ? sizes->rows[row - 1].event : sizes->summary.huge_event;
        if (!event || map_slot(&seen, event, 0)->number++)
            continue;
        if (writer->events.count < MOST_EVENTS)
            VECTOR_PUSH(&writer->events, event);
        else
            writer->omitted_events++;
    }
}

static void put_prose(struct report_writer *writer)
{
    const struct html_report *report = writer->report;
    struct printer *printer = &writer->printer;
    json_open(writer->out, "conclusion", '[');
    print_report_conclusion(printer, report->catalog, writer->summary);
    if (report->remarks)
        print_remarks(printer, report->remarks);
    json_close(writer->out, ']');
    json_open(writer->out, "counts", '[');
    print_report_counts(printer, report->catalog, writer->summary, report->filter);
    json_close(writer->out, ']');
    json_open(writer->out, "warnings", '[');
    if (writer->omitted_events)
        print_paragraph(printer, TONE_WARN, "Events left out: %zu.", writer->omitted_events);
    print_stream_warnings(printer, "Warning: ", report->catalog, MOST_WARNINGS);
    json_close(writer->out, ']');
}

// The page sizes of each row of the card Types.
static void put_type_splits(struct json *out, const struct type_tally *tally)
{
    AUTO(type_ranking_deinit) type_ranking types = type_tally_rank_types(tally);
    json_open(out, "typeSplits", '[');
    for (size_t i = 0; i < min_u64(types.count, MOST_TYPES_ON_CARD); i++) {
        size_share_list sizes = type_tally_sizes(tally, types.items[i].name);
        html_put_split(out, sizes.items, sizes.count, tally->total);
        VECTOR_FREE(&sizes);
    }
    json_close(out, ']');
}

static bool selects_by_more_than_time(const struct filter *filter)
{
    for (size_t i = 0; filter && i < filter->terms.count; i++)
        if (!filter_term_is_window(&filter->terms.items[i]))
            return true;
    return false;
}

static void fill_page(struct html_page *page, struct report_writer *writer)
{
    const struct html_report *report = writer->report;
    AUTO_FREE char *title = report_title(report->catalog, writer->summary);
    html_page_init(page, title, report->catalog->header);
    if (report->advice && (writer->events.count || !selects_by_more_than_time(report->filter))) {
        print_section(&page->printer, SECTION_SUMMARY, "What is worth changing");
        if (selects_by_more_than_time(report->filter))
            print_paragraph(&page->printer, TONE_ACCENT,
                            "This is about all memory and code, selected or not.");
        AUTO_FREE char *caveat = advice_caveat(report->advice);
        if (caveat)
            print_item(&page->printer, TONE_WARN, "Warning: ", "%s.", caveat);
        print_answer(&page->printer, report->advice, report->remarks);
        print_advice_findings(&page->printer, report->advice, writer->row_limit);
    }
    if (report->remarks) {
        print_section(&page->printer, SECTION_DETAIL, "Stalls");
        print_stalls(&page->printer, &report->remarks->stalls);
        print_types_card(&page->printer, &report->remarks->types);
    }
    struct json *out = writer->out = html_page_data(page);
    writer->printer = page->printer;
    html_put_text(out, "filter", report->filter ? report->filter->description : NULL);
    json_cell(out, "isOfCode", CELL_BOOLEAN, cell_number(report->catalog->header->is_of_code));
    json_cell(out, "isOfStalls", CELL_BOOLEAN, cell_number(report->catalog->header->is_of_stalls));
    if (report->remarks)
        put_type_splits(out, &report->remarks->types);
    html_put_number(out, "basePageSize", report->catalog->header->base_page_size);
    html_put_number(out, "pmdSize", report->catalog->header->pmd_size);
    put_prose(writer);
    json_open(out, "events", '[');
    VECTOR_FOR_EACH(event, &writer->events)
        put_event(writer, *event);
    json_close(out, ']');
}

void html_report_write(FILE *file, struct html_report *report)
{
    struct report_writer writer = {
        .report = report,
        .summary = &report->results[HTML_SIZES].summary,
        .call_limit = CALLS_SHOWN,
        .row_limit = min_u64(report->row_limit, HTML_SIZE_LIMIT / 100)}; // no row takes fewer bytes
    choose_events(&writer);
    // All else on the page has a small fixed bound, so this ends.
    for (size_t bands = BANDS_SHOWN, cells = HTML_HEAT_CELLS;; bands /= 2, cells /= 2) {
        heatmap_finish(&report->heatmap, bands, cells);
        AUTO_HTML_PAGE struct html_page page;
        fill_page(&page, &writer);
        if (html_page_size(&page) <= HTML_SIZE_LIMIT || !cells) {
            html_page_write(&page, file);
            break;
        }
        writer.call_limit /= 2;
        writer.row_limit = max_u64(writer.row_limit / 2, 1);
    }
    VECTOR_FREE(&writer.events);
}
