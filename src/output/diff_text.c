#include "pagesnoop/output/diff_text.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/latency.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/output/report_text.h"

enum {
    MOST_WARNINGS = 10
};

static void print_side(struct printer *printer, const char *label, const struct diff_side *side)
{
    const struct catalog *catalog = &side->collector.catalog;
    AUTO_FREE char *title = report_title(catalog, &side->summary);
    AUTO_FREE char *counts = report_counts(&side->summary);
    AUTO_FREE char *emptiness = report_why_empty(catalog, &side->summary);
    print_paragraph(printer, TONE_BOLD, "%s: %s", label, title);
    print_paragraph(printer, TONE_DIM, "  %s%s",
                    side->spec.filter->description ? "In the whole recording, " : "", counts);
    if (!side->summary.complete)
        print_paragraph(printer, TONE_WARN, "  The recording is incomplete.");
    if (side->spec.filter->description)
        print_paragraph(printer, TONE_ACCENT, "  Selected %s by %s.",
                        format_count(side->summary.selected).text, side->spec.filter->description);
    if (emptiness)
        print_paragraph(printer, TONE_WARN, "  %s", emptiness);
    if (printer->format == FORMAT_HTML)
        print_stream_warnings(printer, "Warning: ", catalog, MOST_WARNINGS);
}

static void print_meaning(struct printer *printer, const struct diff_side sides[2])
{
    AUTO_FREE char *before = report_meaning(&sides[0].collector.catalog);
    AUTO_FREE char *after = report_meaning(&sides[1].collector.catalog);
    if (!strcmp(before, after))
        print_paragraph(printer, TONE_PLAIN, "In both, %s.", before);
    else
        print_paragraph(printer, TONE_WARN, "Before, %s. After, %s.", before, after);
}

static const char *figure_text(struct table *table, enum cell_type type, struct cell cell)
{
    if (!cell.known)
        return "unknown";
    if (type == CELL_TIME && cell.number && cell.number < 10 * MILLISECOND)
        return table_keep(table, format_latency(cell.number).text);
    return table_keep(table, type == CELL_PERCENT ? format_percent(cell.real).text
                             : type == CELL_TIME  ? format_duration(cell.number).text
                             : type == CELL_SIZE  ? format_size(cell.number).text
                                                  : format_count(cell.number).text);
}

static const char *change_text(struct table *table, enum cell_type type, struct cell before,
                               struct cell after)
{
    if (!before.known || !after.known)
        return "";
    if (type == CELL_PERCENT)
        return table_printf(table, "%+.1f points", after.real - before.real);
    return before.number ? table_printf(table, "%+.0f%%",
                                        100 * ((double)after.number / (double)before.number - 1))
                         : "";
}

static void add_figure(struct table *table, const char *name, enum cell_type type,
                       struct cell before, struct cell after)
{
    if (!before.known && !after.known && type != CELL_PERCENT)
        return;
    struct cell *row = table_add_row(table);
    row[0] = cell_text(name);
    const char *texts[] = {figure_text(table, type, before), figure_text(table, type, after),
                           change_text(table, type, before, after)};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        row[1 + i] = (struct cell){.label = texts[i]}; // no value, since the units differ
}

static struct cell huge_cell(const struct summary *summary, const struct huge_share *share)
{
    return summary_share_is_open(summary) ? CELL_EMPTY : huge_share_percent(share);
}

static struct cell cpu_time(const struct totals *totals)
{
    return totals->cpu_time.known || !totals->user_time.known
               ? cell_optional(totals->cpu_time)
               : cell_number(totals->user_time.value + totals->system_time.value);
}

// What the user asked about: the rows only say where.
static void print_overall(struct printer *printer, const struct diff *diff,
                          const struct diff_side sides[2])
{
    static const struct column columns[] = {
        {.name = "figure", .title = "OVERALL", .type = CELL_TEXT},
        {.name = "before", .type = CELL_COUNT},
        {.name = "after", .type = CELL_COUNT},
        {.name = "change", .type = CELL_COUNT},
    };
    const struct summary *before = &sides[0].summary, *after = &sides[1].summary;
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    if (diff->huge_event) {
        bool names_event = table_find_column(&diff->table, "event") >= 0;
        add_figure(&table,
                   names_event ? table_printf(&table, "%s on huge pages", diff->huge_event->name)
                               : "on huge pages",
                   CELL_PERCENT, huge_cell(before, &before->all), huge_cell(after, &after->all));
        add_figure(&table, "  within large mappings", CELL_PERCENT,
                   huge_cell(before, &before->large), huge_cell(after, &after->large));
    }
    if (after->is_of_stalls) {
        add_figure(&table, "time in faults", CELL_TIME, cell_number(before->stall_time),
                   cell_number(after->stall_time));
        add_figure(&table, "  the longest", CELL_TIME, cell_nonzero(before->max_stall),
                   cell_nonzero(after->max_stall));
    }
    bool lengths_differ = max_u64(before->duration, after->duration) / 11 >
                          min_u64(before->duration, after->duration) / 10;
    if (lengths_differ)
        add_figure(&table, "length", CELL_TIME, cell_number(before->duration),
                   cell_number(after->duration));
    add_figure(&table, "CPU time", CELL_TIME, cpu_time(&before->totals), cpu_time(&after->totals));
    add_figure(&table, "  in the kernel", CELL_TIME, cell_optional(before->totals.system_time),
               cell_optional(after->totals.system_time));
    add_figure(&table, "page faults", CELL_COUNT, cell_optional(before->totals.faults),
               cell_optional(after->totals.faults));
    add_figure(&table,
               max_u64(sides[0].resident.processes.count, sides[1].resident.processes.count) > 1
                   ? "resident, all processes"
                   : "resident memory",
               CELL_SIZE, diff_side_resident(&sides[0]), diff_side_resident(&sides[1]));
    if (!table.row_count)
        return;
    print_blank_line(printer);
    print_table(printer, &table);
    if (lengths_differ)
        print_paragraph(printer, TONE_WARN,
                        "The lengths differ, so times and counts compare only for the same work.");
    for (size_t i = 0; i < 2 && diff->huge_event; i++) {
        AUTO_FREE char *doubt = report_doubt(&sides[i].collector.catalog, &sides[i].summary);
        if (doubt)
            print_paragraph(printer, TONE_WARN, "%s: %s", i ? "After" : "Before", doubt);
    }
}

// A row's own time shows whether its share moved only because others did.
static void print_rows(struct printer *printer, const struct diff *diff)
{
    static const struct column times[] = {
        {.name = "was",
         .title = "TOOK",
         .type = CELL_TIME,
         .flags = COLUMN_HIDE_EMPTY | COLUMN_MINOR},
        {.name = "is",
         .title = "TAKES",
         .type = CELL_TIME,
         .flags = COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    };
    size_t width = diff->table.columns.count;
    AUTO_TABLE struct table table = {.omitted = diff->table.omitted};
    table_add_columns(&table, diff->table.columns.items, width);
    table_add_columns(&table, times, ARRAY_SIZE(times));
    for (size_t row = 0; row < diff->table.row_count; row++) {
        struct cell *cells =
            memcpy(table_add_row(&table), table_row(&diff->table, row), width * sizeof(*cells));
        for (size_t i = 0; i < 2 && diff->times.count; i++) {
            cells[width + i] = diff->times.items[2 * row + i];
            cells[width + i].label =
                table_keep(&table, format_duration(cells[width + i].number).text);
        }
    }
    print_table(printer, &table);
}

void print_diff_text(struct printer *printer, const struct diff *diff,
                     const struct diff_side sides[2])
{
    print_section(printer, SECTION_SUMMARY, "The recordings");
    print_side(printer, "Before", &sides[0]);
    print_side(printer, "After", &sides[1]);
    print_section(printer, SECTION_SUMMARY, "Page sizes, time and memory");
    print_overall(printer, diff, sides);
    print_section(printer, SECTION_DETAIL, "What changed");
    if (!diff->table.row_count)
        return;
    print_blank_line(printer);
    print_meaning(printer, sides);
    print_blank_line(printer);
    print_rows(printer, diff);
    print_blank_line(printer);
    if (diff->significant)
        print_paragraph(printer, TONE_PLAIN,
                        "The share of %zu of %zu rows changed significantly. Shares add up to "
                        "100%%, so a row's share also rises when others get faster.",
                        diff->significant, diff->judged);
    else if (diff->judged)
        print_paragraph(
            printer, TONE_PLAIN,
            "No row's change stands out from how its share varies within each recording. That says "
            "nothing of speed or of page sizes: the overall figures do.");
}
