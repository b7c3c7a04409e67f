#include "pagesnoop/output/report_text.h"

#include "pagesnoop/output/report_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static void print_sentence(struct printer *printer, enum tone tone, char *text)
{
    if (text)
        print_paragraph(printer, tone, "%c%s.", toupper((unsigned char)*text), text + 1);
    free(text);
}

void print_report_heading(struct printer *printer, const struct catalog *catalog,
                          const struct summary *summary, const struct filter *filter)
{
    AUTO_FREE char *title = report_title(catalog, summary);
    print_paragraph(printer, TONE_BOLD, "%s", title);
    print_sentence(printer, TONE_PLAIN, report_meaning(catalog));
    print_sentence(printer, TONE_PLAIN, report_counts(summary));
    print_sentence(printer, TONE_DIM, report_causes(summary));
    if (!summary->complete)
        print_paragraph(printer, TONE_WARN, "The recording is incomplete.");
    if (filter && filter->description)
        print_paragraph(printer, TONE_ACCENT, "Selected %s by %s.",
                        format_count(summary->selected).text, filter->description);
}

static void add_flags(struct table *table, const char *name, unsigned flags)
{
    int column = table_find_column(table, name);
    if (column >= 0)
        table->columns.items[column].flags |= flags;
}

static bool is_all_unknown(const struct table *table, size_t column)
{
    for (size_t row = 0; row < table->row_count; row++)
        if (table_row(table, row)[column].known)
            return false;
    return !table->omitted;
}

static bool title_gives_the_pid(const struct catalog *catalog, const struct table *table)
{
    int column = table_find_column(table, "pid");
    if (column < 0 || !table->row_count)
        return false;
    const struct cell *first = &table_row(table, 0)[column];
    for (size_t row = 1; row < table->row_count; row++)
        if (cell_compare(CELL_ID, first, &table_row(table, row)[column]))
            return false;
    AUTO_FREE char *mention = xasprintf("(pid %" PRIu64 ")", first->number);
    return strstr(catalog->header->target, mention);
}

// Leaves out the columns that only repeat what the reader knows.
static void trim_columns(const struct catalog *catalog, struct view_result *result)
{
    const struct key_list *keys = &result->keys;
    if (key_list_has_trait(keys, KEY_TELLS_SIZE))
        add_flags(&result->table, "huge_percent", COLUMN_HIDDEN);
    if (key_list_has_trait(keys, KEY_WITHIN_PAGE))
        add_flags(&result->table, "pages", COLUMN_HIDDEN);
    if (!key_list_has(keys, KEY_PID) && title_gives_the_pid(catalog, &result->table))
        add_flags(&result->table, "pid", COLUMN_HIDDEN);
}

// Shares of unlike events do not compare, so each event's rows stand together.
static void group_by_event(const struct catalog *catalog, struct view_result *result)
{
    struct table *table = &result->table;
    if (catalog->last_id[FACT_EVENT] < 2)
        return;
    AUTO_FREE struct cell *mixed = xmemdup(table->cells.items, table->cells.count * sizeof(*mixed));
    size_t width = table->columns.count, placed = 0;
    for (uint64_t event = 1; placed < table->row_count; event++)
        for (size_t row = 0; row < table->row_count; row++)
            if (result->rows[row].event == event)
                memcpy(table_row(table, placed++), mixed + row * width, width * sizeof(*mixed));
}

static void explain_unknown_keys(struct printer *printer, const struct view_result *result)
{
    const char *said = "";
    for (size_t i = 0; i < result->keys.count; i++) {
        enum key key = result->keys.items[i];
        const char *reason = key_infos[key].why_unknown;
        int column = table_find_column(&result->table, key_infos[key].column.name);
        if (reason && strcmp(reason, said) != 0 && is_all_unknown(&result->table, (size_t)column))
            print_paragraph(printer, TONE_DIM, "%s", said = reason);
    }
}

static void print_conclusion(struct printer *printer, const struct catalog *catalog,
                             const struct summary *summary, bool is_overview)
{
    enum {
        FEW_SAMPLES = 100
    };
    AUTO_FREE char *headline = report_headline(catalog, summary);
    if (!headline)
        return;
    print_blank_line(printer);
    print_paragraph(printer, TONE_BOLD, "%s", headline);
    if (summary->selected < FEW_SAMPLES)
        print_paragraph(printer, TONE_WARN, "%sWith so few samples, these shares are rough.",
                        report_target_slept(summary) ? "The target slept nearly throughout. " : "");
    else if (is_overview)
        print_paragraph(printer, TONE_DIM, "For names, add --by variable,function.%s",
                        summary->large.base * 10 > summary->large.huge
                            ? " For what to do, run 'pagesnoop advise'."
                            : "");
}

void print_report(struct printer *printer, const struct catalog *catalog,
                  const struct filter *filter, struct view_result *results, size_t count)
{
    const struct summary *summary = &results[0].summary;
    print_report_heading(printer, catalog, summary, filter);
    AUTO_FREE char *emptiness = report_why_empty(catalog, summary);
    if (emptiness) {
        print_blank_line(printer);
        print_paragraph(printer, TONE_WARN, "%s", emptiness);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        trim_columns(catalog, &results[i]);
        group_by_event(catalog, &results[i]);
        print_blank_line(printer);
        print_table(printer, &results[i].table);
        explain_unknown_keys(printer, &results[i]);
    }
    if (!filter || !filter->unaddressed)
        print_conclusion(printer, catalog, summary, count > 1);
}
