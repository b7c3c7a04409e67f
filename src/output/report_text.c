#include "pagesnoop/output/report_text.h"

#include "pagesnoop/advice/fix.h"
#include "pagesnoop/output/report_header.h"

#include "output/type_text.h"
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

void print_report_counts(struct printer *printer, const struct catalog *catalog,
                         const struct summary *summary, const struct filter *filter)
{
    bool is_filtered = filter && filter->description;
    AUTO_FREE char *counts = report_counts(summary);
    print_sentence(printer, TONE_PLAIN, report_meaning(catalog));
    print_paragraph(printer, TONE_PLAIN, "%s%s.", is_filtered ? "In the whole recording, " : "",
                    counts);
    print_sentence(printer, TONE_DIM, report_causes(summary));
    if (!summary->complete)
        print_paragraph(printer, TONE_WARN, "The recording is incomplete.");
    if (is_filtered)
        print_paragraph(printer, TONE_ACCENT, "Selected %s by %s.",
                        format_count(summary->selected).text, filter->description);
}

void print_stream_warnings(struct printer *printer, const char *lead, const struct catalog *catalog,
                           size_t limit)
{
    // Losses come first, and what concerns the whole recording comes at its end.
    size_t count = !!catalog->lost + !!catalog->throttled + catalog->warnings.count;
    for (size_t i = 0; i < count; i++) {
        if (i == limit / 2 && count > limit) {
            print_item(printer, TONE_DIM, lead, "%zu more are left out here.", count - limit);
            i += count - limit;
        }
        AUTO_FREE char *text = report_warning(catalog, i);
        print_item(printer, TONE_WARN, lead, "%s%s", text,
                   *text && text[strlen(text) - 1] == '.' ? "" : ".");
    }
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
static void trim_columns(const struct catalog *catalog, const struct key_list *keys,
                         struct table *table)
{
    if (key_list_has_trait(keys, KEY_TELLS_SIZE))
        add_flags(table, "huge_percent", COLUMN_HIDDEN);
    if (key_list_has_trait(keys, KEY_WITHIN_PAGE))
        add_flags(table, "pages", COLUMN_HIDDEN);
    if (!key_list_has(keys, KEY_PID) && title_gives_the_pid(catalog, table))
        add_flags(table, "pid", COLUMN_HIDDEN);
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

void print_view_table(struct printer *printer, const struct catalog *catalog,
                      const struct key_list *keys, struct table *table)
{
    trim_columns(catalog, keys, table);
    print_table(printer, table);
    const char *said = "";
    for (size_t i = 0; i < keys->count; i++) {
        const struct key_info *key = &key_infos[keys->items[i]];
        if (key->why_unknown && strcmp(key->why_unknown, said) != 0 &&
            is_all_unknown(table, (size_t)table_find_column(table, key->column.name)))
            print_paragraph(printer, TONE_DIM, "%s", said = key->why_unknown);
    }
}

void print_report_conclusion(struct printer *printer, const struct catalog *catalog,
                             const struct summary *summary)
{
    AUTO_FREE char *emptiness = report_why_empty(catalog, summary);
    AUTO_FREE char *headline = emptiness ? NULL : report_headline(catalog, summary);
    if (!emptiness && !headline)
        return;
    print_blank_line(printer);
    print_paragraph(printer, emptiness ? TONE_WARN : TONE_BOLD, "%s", emptiness ?: headline);
    if (headline && summary->selected < FEW_SAMPLES)
        print_paragraph(printer, TONE_WARN, "%sWith so few samples, these shares are rough.",
                        totals_show_sleep(&summary->totals) ? "The target slept nearly throughout. "
                                                            : "");
}

void print_next_command(struct printer *printer, const char *path, bool is_of_code,
                        const struct view_result *overview)
{
    const struct summary *summary = &overview->summary;
    if (summary->selected < FEW_SAMPLES || (path && !strcmp(path, "-")))
        return;
    AUTO_FREE char *word = path ? shell_word(path) : NULL;
    bool has_room_to_gain = summary->only_faults || summary->large.base * 10 > summary->large.huge;
    const char *lead =
        has_room_to_gain ? "Next, for the reasons and the fix:" : "Next, for the code:";
    AUTO_FREE char *command =
        xasprintf("pagesnoop %s%s%s%s", has_room_to_gain ? "advise" : "report --by function",
                  is_of_code ? " --code" : "", word ? " -i " : "", word ?: "");
    // The command is there to be copied, so it is never wrapped.
    struct printer unwrapped = *printer;
    unwrapped.style.width = 0;
    if (printer->style.width && strlen(lead) + 1 + strlen(command) > printer->style.width) {
        print_paragraph(printer, TONE_PLAIN, "%s", lead);
        print_literal(printer, command);
    } else {
        print_paragraph(&unwrapped, TONE_ACCENT, "%s %s", lead, command);
    }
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
        buffer_printf(&text, "%s%s %s", text.size ? ", " : "", key->label ?: key->text,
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

void print_remarks(struct printer *printer, const struct remarks *remarks)
{
    AUTO_FREE char *builders = builders_describe(&remarks->builders);
    AUTO_FREE char *code = code_spread_describe(&remarks->code);
    AUTO_FREE char *stalls = stall_tally_describe(&remarks->stalls);
    print_types_in_brief(printer, &remarks->types);
    if (builders)
        print_paragraph(printer, TONE_PLAIN, "By origin: %s", builders);
    if (code)
        print_paragraph(printer, TONE_PLAIN, "Code: %s", code);
    if (stalls && printer->format == FORMAT_TEXT) // a page has a card for them
        print_paragraph(printer, TONE_PLAIN, "Stalls: %s; see --stalls", stalls);
    AUTO_FREE char *contention = contention_describe(&remarks->contention);
    if (contention)
        print_paragraph(printer, TONE_WARN, "%c%s", toupper(*contention), contention + 1);
}

void print_report(struct printer *printer, const struct catalog *catalog,
                  const struct filter *filter, struct view_result *results, size_t count,
                  const struct remarks *remarks)
{
    const struct summary *summary = &results[0].summary;
    AUTO_FREE char *title = report_title(catalog, summary);
    print_paragraph(printer, TONE_BOLD, "%s", title);
    print_report_counts(printer, catalog, summary, filter);
    for (size_t i = 0; summary->selected && i < min_u64(count, OVERVIEW_OWNERS); i++) {
        group_by_event(catalog, &results[i]);
        print_blank_line(printer);
        print_view_table(printer, catalog, &results[i].keys, &results[i].table);
    }
    // Shares of unlike events do not go in one list.
    if (count == OVERVIEW_VIEWS && catalog->last_id[FACT_EVENT] == 1)
        print_names(printer, results);
    if (count == OVERVIEW_VIEWS) {
        print_remarks(printer, remarks);
    } else {
        print_type_notes(printer, &remarks->types, filter, results);
    }
    if (!summary->selected || !filter || !filter->unaddressed)
        print_report_conclusion(printer, catalog, summary);
}
