#include "pagesnoop/output/stall_text.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/latency.h"

static struct cell composed(struct table *table, char *text)
{
    struct cell cell = cell_text(table_keep(table, text));
    free(text);
    return cell;
}

static void add_stall(struct table *table, const struct catalog *catalog,
                      const struct sample *stall)
{
    const struct thread *thread = catalog_thread(catalog, stall->thread);
    const struct mapping *mapping = catalog_mapping(catalog, stall->mapping);
    struct cell *row = table_add_row(table);
    row[0] = cell_number(stall->period);
    row[0].label = table_keep(table, format_latency(stall->period).text);
    row[1] = cell_number(stall->time * MICROSECOND);
    row[2] = cell_nonzero(shift_size(stall->page_shift));
    if (stall->page_shift && stall->earlier_shift > stall->page_shift)
        row[2].label =
            table_printf(table, "%s to %s", format_size(shift_size(stall->earlier_shift)).text,
                         format_size(row[2].number).text);
    row[3] = cell_text(fault_names[stall->fault]);
    row[4] = composed(table, site_function_name(catalog, stall->site));
    row[5] = composed(table, mapping ? mapping_label(mapping) : NULL);
    row[6] = cell_text(thread ? thread->comm : NULL);
}

static void print_longest(struct printer *printer, const struct stall_tally *stalls)
{
    static const struct column columns[] = {
        {"stall_time", "LONGEST", .type = CELL_TIME},
        {"time", "AT", CELL_TIME, .flags = COLUMN_PRECISE},
        {"page_size", "PAGE", CELL_SIZE, .flags = COLUMN_KEY},
        {"fault", NULL, CELL_TEXT, .flags = COLUMN_KEY},
        {"function", NULL, CELL_NAME, .flags = COLUMN_KEY},
        {"mapping", NULL, CELL_NAME, .flags = COLUMN_KEY | COLUMN_MINOR},
        {"comm", "THREAD", CELL_NAME, .flags = COLUMN_KEY | COLUMN_MINOR},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < LONGEST_STALLS && stalls->longest[i].period; i++)
        add_stall(&table, stalls->catalog, &stalls->longest[i]);
    print_table(printer, &table);
}

void print_stalls(struct printer *printer, const struct stall_tally *stalls)
{
    AUTO_FREE char *verdict = stall_tally_verdict(stalls);
    if (!verdict)
        return;
    AUTO_FREE char *circumstances = stall_tally_circumstances(stalls);
    AUTO_FREE char *cure = stall_tally_cure(stalls);
    print_blank_line(printer);
    print_longest(printer, stalls);
    print_blank_line(printer);
    if (circumstances)
        print_paragraph(printer, TONE_PLAIN, "%s", circumstances);
    if (!stalls->catalog->header->has_kernel_stalls)
        print_paragraph(printer, TONE_DIM,
                        "Faults within system calls were not timed: that needs 'record --kernel'.");
    print_paragraph(printer, TONE_BOLD, "%s", verdict);
    if (cure)
        print_paragraph(printer, TONE_ACCENT, "%s", cure);
}
