#include "pagesnoop/output/report_text.h"

#include "pagesnoop/output/report_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    NOTICEABLE_PERCENT = 10
};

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

static double percent_in(const struct table *table, size_t row)
{
    return table_row(table, row)[table_find_column(table, "percent")].real;
}

// The known rows of a table of one key, on one line, if they take a good part.
static void print_in_brief(struct printer *printer, const char *lead, const struct table *table)
{
    AUTO_BUFFER struct buffer text = {0};
    double named = 0;
    for (size_t row = 0; row < table->row_count; row++) {
        const struct cell *key = table_row(table, row);
        if (!key->known || percent_in(table, row) < 1)
            continue;
        named += percent_in(table, row);
        buffer_printf(&text, "%s%s %s", text.size ? ", " : "", key->text,
                      format_percent(percent_in(table, row)).text);
    }
    if (named >= NOTICEABLE_PERCENT)
        print_paragraph(printer, TONE_PLAIN, "%s: %s", lead, buffer_text(&text));
}

// Owners are shown where they roll up mappings that the table left out.
static void print_names(struct printer *printer, const struct view_result results[OVERVIEW_VIEWS])
{
    const struct table *mappings = &results[OVERVIEW_MAPPINGS].table;
    double left_out = 100;
    for (size_t row = 0; row < mappings->row_count; row++)
        left_out -= percent_in(mappings, row);
    if (left_out >= NOTICEABLE_PERCENT)
        print_in_brief(printer, "By owner", &results[OVERVIEW_OWNERS].table);
    print_in_brief(printer, "By variable", &results[OVERVIEW_VARIABLES].table);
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
    for (size_t i = 0; i < min_u64(count, OVERVIEW_OWNERS); i++) {
        trim_columns(catalog, &results[i]);
        group_by_event(catalog, &results[i]);
        print_blank_line(printer);
        print_table(printer, &results[i].table);
        explain_unknown_keys(printer, &results[i]);
    }
    // Shares of unlike events do not go in one list.
    if (count == OVERVIEW_VIEWS && catalog->last_id[FACT_EVENT] == 1)
        print_names(printer, results);
    if (!filter || !filter->unaddressed)
        print_conclusion(printer, catalog, summary, count > 1);
}
