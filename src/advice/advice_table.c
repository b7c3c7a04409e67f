#include "pagesnoop/advice/advice.h"

#include "pagesnoop/advice/fixes.h"

#include <inttypes.h>

static const struct column columns[ADVICE_COLUMN_COUNT] = {
    {.name = "action", .type = CELL_TEXT},      {.name = "pid", .type = CELL_ID},
    {.name = "mapping", .type = CELL_NAME},     {.name = "start", .type = CELL_ADDRESS},
    {.name = "end", .type = CELL_ADDRESS},      {.name = "percent", .type = CELL_PERCENT},
    {.name = "extra_bytes", .type = CELL_SIZE}, {.name = "reason", .type = CELL_TEXT},
    {.name = "fix", .type = CELL_TEXT},
};

void advice_add_columns(struct table *table)
{
    table_add_columns(table, columns, ARRAY_SIZE(columns));
}

static struct cell *add_row(struct table *table, const struct subject *subject, unsigned reasons,
                            uint64_t trial_budget)
{
    AUTO_FIX struct fix fix;
    fix_init(&fix, subject, reasons, trial_budget);
    AUTO_FREE char *line = fix_line(&fix);
    AUTO_FREE char *words = reasons_join(reasons);
    struct cell *row = table_add_row(table);
    row[ADVICE_ACTION] = cell_text(reasons & BECAUSE(COLD) ? "demote" : "promote");
    row[ADVICE_PID] = cell_nonzero(subject->pid);
    row[ADVICE_REASON] = cell_text(table_keep(table, words));
    row[ADVICE_FIX] = cell_text(table_keep(table, line));
    return row;
}

struct cell *advice_add_row(const struct advice *advice, const struct advised_range *range,
                            struct table *table)
{
    struct cell *row =
        add_row(table, &range->sampled->subject, range->reasons, range->trial_budget);
    row[ADVICE_MAPPING] = cell_text(range->sampled->mapping->name);
    row[ADVICE_START] = cell_number(range->start);
    row[ADVICE_END] = cell_number(range->end);
    if (advice->verdict != VERDICT_FIRST_TOUCHES)
        row[ADVICE_PERCENT] = cell_percent(range->weight, advice->heat->located.weight);
    row[ADVICE_EXTRA_BYTES] = cell_optional(range->extra);
    return row;
}

void advice_summarize(const struct advice *advice, struct table *table)
{
    bool ranked = advice->verdict == VERDICT_PROMOTE;
    double weight = advice->chosen.small_weight;
    uint64_t cold = 0;
    for (size_t i = 0; i < advice->cold.count; i++)
        cold += advice->cold.items[i].bytes;
    table_summarize(table, "verdict", CELL_TEXT, cell_text(verdict_names[advice->verdict]));
    table_summarize(table, "budget", CELL_SIZE, cell_nonzero(advice->options.budget));
    table_summarize(table, "range_bytes", CELL_SIZE, cell_number(advice->chosen.bytes));
    table_summarize(table, "extra_bytes", CELL_SIZE, cell_optional(advice->chosen.extra));
    table_summarize(table, "small_page_percent", CELL_PERCENT,
                    ranked ? cell_percent(weight, advice->heat->small.weight) : CELL_EMPTY);
    table_summarize(table, "ceiling_percent", CELL_PERCENT,
                    ranked ? advice_time_share(advice, weight) : CELL_EMPTY);
    table_summarize(table, "unplaced_percent", CELL_PERCENT,
                    advice->heat ? advice_unplaced_share(advice) : CELL_EMPTY);
    table_summarize(table, "resident", CELL_SIZE, cell_nonzero(advice->resident));
    table_summarize(table, "page_tables", CELL_SIZE, cell_nonzero(advice->page_tables));
    table_summarize(table, "unexamined_percent", CELL_PERCENT, advice->unexamined);
    table_summarize(table, "cold_bytes", CELL_SIZE,
                    verdict_is_ranked(advice->verdict) && advice->resident ? cell_number(cold)
                                                                           : CELL_EMPTY);
    const struct waste *waste = &advice->waste;
    table_summarize(table, "zero_bytes", CELL_SIZE,
                    waste->is_measured ? cell_number(waste->zeros) : CELL_EMPTY);
    table_summarize(table, "refill_bytes", CELL_SIZE,
                    waste->resident ? cell_number(waste->coming) : CELL_EMPTY);
}

void advice_tabulate(const struct advice *advice, struct table *table)
{
    advice_add_columns(table);
    table_add_columns(table, &(struct column){.name = "bytes", .type = CELL_SIZE}, 1);
    for (size_t i = 0; i < advice->ranges.count; i++) {
        const struct advised_range *range = &advice->ranges.items[i];
        advice_add_row(advice, range, table)[ADVICE_COLUMN_COUNT] = cell_number(range->bytes);
    }
    for (size_t i = 0; i < advice->cold.count; i++) {
        const struct cold_mapping *cold = &advice->cold.items[i];
        struct cell *row = add_row(table, &cold->subject, BECAUSE(COLD), 0);
        row[ADVICE_MAPPING] = cell_text(cold->subject.mapping->name);
        row[ADVICE_START] = cell_number(cold->subject.mapping->start);
        row[ADVICE_END] = cell_number(cold->subject.mapping->end);
        row[ADVICE_PERCENT] = cell_real(0);
        row[ADVICE_FIX] = cell_text(
            cold->has_fix
                ? table_printf(
                      table,
                      "Only if memory is short, as busy memory may lose its huge pages too: %s",
                      row[ADVICE_FIX].text)
                : NULL);
        row[ADVICE_COLUMN_COUNT] = cell_number(cold->bytes);
    }
    advice_summarize(advice, table);
    for (size_t i = 0; i < advice->curve.count; i++) {
        const struct curve_point *point = &advice->curve.items[i];
        VECTOR_PUSH(&table->summary,
                    (struct summary_field){
                        "curve", table_printf(table, "%" PRIu64, point->bytes), CELL_PERCENT,
                        cell_percent(point->small_weight, advice->heat->small.weight)});
    }
}
