#include "pagesnoop/output/report_text.h"

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/fix.h"
#include "pagesnoop/output/report_header.h"

#include "output/type_text.h"
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define LEAST_OWNER_SHARE 0.005

enum {
    NOTICEABLE_PERCENT = 10,
    OVERVIEW_ROWS = 9, // in both tables: what leaves the overview within 24 lines
    FEWEST_OWNERS = 4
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
    if (has_room_to_gain && !summary->only_faults && summary->samples < LEAST_SAMPLES_TO_ADVISE)
        return; // advise could not tell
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

// "4K", or "2M 71%, 4K 29%".
static const char *sizes_text(struct table *table, const struct owner_share *owner)
{
    const struct size_share *sizes = owner->sizes.items;
    size_t count = 1;
    while (count < owner->sizes.count && sizes[count].weight >= owner->weight / 100)
        count++;
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&text, "%s%s", i ? ", " : "",
                      sizes[i].page_size ? format_size(sizes[i].page_size).text : "unknown");
        if (count > 1)
            buffer_printf(&text, " %.0f%%", 100 * sizes[i].weight / owner->weight);
    }
    return table_keep(table, buffer_text(&text));
}

static const char *processes_text(struct table *table, const struct owner_share *owner)
{
    if (owner->processes < 2)
        return owner->program;
    return table_printf(table, "%s %s", format_count(owner->processes).text,
                        *owner->program ? owner->program : "processes");
}

static void print_owners(struct printer *printer, const struct owner_shares *owners, size_t limit,
                         double least_share)
{
    const struct catalog *catalog = owners->catalog;
    AUTO_FREE double *sums = xcalloc(catalog->last_id[FACT_EVENT] + 1, sizeof(*sums));
    size_t events = 0;
    bool is_one_process = true;
    const char *program = NULL;
    VECTOR_FOR_EACH(owner, &owners->list) {
        events += sums[owner->event] <= 0;
        sums[owner->event] += owner->weight;
        program = program ?: owner->program;
        is_one_process &= !owner->program || (owner->processes < 2 && owner->program == program);
    }
    const struct column columns[] = {
        {"owner", NULL, CELL_NAME, COLUMN_KEY, 0},
        {"in", NULL, CELL_NAME, is_one_process ? COLUMN_HIDDEN : COLUMN_MINOR, 0},
        {"event", NULL, CELL_NAME, catalog->last_id[FACT_EVENT] > 1 ? 0 : COLUMN_HIDDEN, 0},
        {"size", NULL, CELL_SIZE, COLUMN_HIDE_EMPTY, 0},
        {"percent", "SHARE", CELL_PERCENT, COLUMN_BAR, 0},
        {"page_sizes", NULL, CELL_TEXT, COLUMN_WRAP, 0},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    size_t rank = 0;
    VECTOR_FOR_EACH(owner, &owners->list) {
        rank = owner > owners->list.items && owner->event == owner[-1].event ? rank + 1 : 0;
        if (rank &&
            ((rank + 1) * events > limit || owner->weight < least_share * sums[owner->event]))
            continue;
        const struct cell cells[] = {cell_text(owner->label),
                                     cell_text(processes_text(&table, owner)),
                                     cell_text(catalog_event(catalog, owner->event)->name),
                                     cell_nonzero(owner->bytes),
                                     cell_percent(owner->weight, sums[owner->event]),
                                     cell_text(sizes_text(&table, owner))};
        memcpy(table_add_row(&table), cells, sizeof(cells));
    }
    table.omitted = owners->list.count - table.row_count;
    print_blank_line(printer);
    print_table(printer, &table);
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
    if (printer->format != FORMAT_TEXT) // a page has the rest in its advice
        return;
    if (stalls)
        print_paragraph(printer, TONE_PLAIN, "Stalls: %s; see --stalls", stalls);
    AUTO_FREE char *contention = contention_describe(&remarks->contention);
    if (contention)
        print_paragraph(printer, TONE_WARN, "%c%s", toupper(*contention), contention + 1);
}

void print_report(struct printer *printer, const struct catalog *catalog,
                  const struct filter *filter, struct view_result *results, size_t count,
                  const struct remarks *remarks, size_t owner_limit)
{
    const struct summary *summary = &results[0].summary;
    AUTO_FREE char *title = report_title(catalog, summary);
    print_paragraph(printer, TONE_BOLD, "%s", title);
    print_report_counts(printer, catalog, summary, filter);
    if (summary->selected) {
        group_by_event(catalog, results);
        print_blank_line(printer);
        print_view_table(printer, catalog, &results->keys, &results->table);
    }
    size_t room = OVERVIEW_ROWS - min_u64(results->table.row_count, OVERVIEW_ROWS - FEWEST_OWNERS);
    if (summary->selected && count == OVERVIEW_VIEWS)
        print_owners(printer, &remarks->owners, owner_limit ?: room,
                     owner_limit ? 0 : LEAST_OWNER_SHARE);
    // Shares of unlike events do not go in one list.
    if (count == OVERVIEW_VIEWS && catalog->last_id[FACT_EVENT] == 1)
        print_in_brief(printer, "By variable", &results[OVERVIEW_VARIABLES].table);
    if (count == OVERVIEW_VIEWS) {
        print_remarks(printer, remarks);
    } else {
        print_type_notes(printer, &remarks->types, filter, results);
    }
    if (!summary->selected || !filter || !filter->unaddressed)
        print_report_conclusion(printer, catalog, summary);
}
