#include "pagesnoop/watch/report.h"

static bool is_gain(const struct watch_change *change)
{
    return !change->is_split && change->outcome != OUTCOME_GONE;
}

DEFINE_ORDER(by_place, struct watch_change, COMPARE(is_gain(a), is_gain(b)) ?: COMPARE(a->outcome, b->outcome) ?: COMPARE(a->reasons, b->reasons) ?: COMPARE(a->pid, b->pid) ?: COMPARE(a->start, b->start))

static bool adjoins(const struct watch_change *a, const struct watch_change *b)
{
    return a->is_split == b->is_split && a->outcome == b->outcome && a->pid == b->pid &&
           a->end == b->start && a->mapping == b->mapping && a->reasons == b->reasons;
}

void watch_report_join(struct watch_report *report)
{
    VECTOR_SORT(&report->changes, by_place);
    struct watch_change *last = NULL;
    size_t kept = 0;
    VECTOR_FOR_EACH(change, &report->changes) {
        if (last && adjoins(last, change)) {
            last->end = change->end;
            last->percent.real += change->percent.real;
            last->extra += change->extra;
        } else {
            last = &report->changes.items[kept++];
            *last = *change;
        }
    }
    report->changes.count = kept;
}

static void summarize(const struct watch_report *report, struct table *table)
{
    table_summarize(table, "time", CELL_TIME, cell_number(report->time));
    table_summarize(table, "final", CELL_BOOLEAN, cell_number(report->is_last));
    table_summarize(table, "dry_run", CELL_BOOLEAN, cell_number(report->dry_run));
    table_summarize(table, "verdict", CELL_TEXT, cell_text(verdict_names[report->verdict]));
    table_summarize(table, "budget", CELL_SIZE, cell_nonzero(report->budget));
    table_summarize(table, "promoted_bytes", CELL_SIZE, cell_number(report->promoted));
    table_summarize(table, "demoted_bytes", CELL_SIZE, cell_number(report->split));
    table_summarize(table, "held_bytes", CELL_SIZE, cell_number(report->held));
    table_summarize(table, "added_bytes", CELL_SIZE, cell_number(report->added));
    table_summarize(table, "max_extra", CELL_SIZE, cell_number(report->max_extra));
    table_summarize(table, "huge_percent", CELL_PERCENT, report->huge_before);
    table_summarize(table, "huge_percent_after", CELL_PERCENT, report->huge_now);
}

void watch_report_tabulate(const struct watch_report *report, struct table *table)
{
    static const struct column columns[] = {{.name = "result", .type = CELL_TEXT},
                                            {.name = "bytes", .type = CELL_SIZE},
                                            {.name = "time", .type = CELL_TIME}};
    advice_add_columns(table);
    table->columns.items[ADVICE_EXTRA_BYTES].type = CELL_GROWTH;
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    VECTOR_FOR_EACH(change, &report->changes) {
        AUTO_FREE char *reasons = reasons_join(change->reasons);
        struct cell cells[] = {cell_text(change->is_split ? "demote" : "promote"),
                               cell_number(change->pid),
                               cell_text(change->mapping),
                               cell_number(change->start),
                               cell_number(change->end),
                               change->percent,
                               cell_real((double)change->extra),
                               cell_text(table_keep(table, reasons)),
                               cell_text(change->cure),
                               cell_text(outcome_infos[change->outcome].name),
                               cell_number(change->end - change->start),
                               cell_number(report->time)};
        _Static_assert(ARRAY_SIZE(cells) == ADVICE_COLUMN_COUNT + ARRAY_SIZE(columns),
                       "a cell each");
        memcpy(table_add_row(table), cells, sizeof(cells));
    }
    summarize(report, table);
}
