#include "pagesnoop/advice/demotion.h"

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/waste.h"

struct demoted_range demotion_sum(const struct demotion *demotion, enum outcome outcome)
{
    AUTO(map_deinit) struct map by_mapping = {0};
    AUTO(map_deinit) struct map seen = {0};
    struct demoted_range sum = {.outcome = outcome};
    uint64_t most = 0;
    VECTOR_FOR_EACH(range, &demotion->ranges) {
        // Relatives have what they share at the same addresses.
        if (range->outcome != outcome ||
            (outcome == OUTCOME_SHARED && map_slot(&seen, range->start, range->end)->number++))
            continue;
        uint64_t size = range->end - range->start;
        sum.end += size;
        sum.zeros += range->zeros;
        sum.returned += range->returned;
        sum.cleared += range->cleared;
        size = map_slot(&by_mapping, (uintptr_t)range->subject.mapping, 0)->number += size;
        if (size > most) {
            most = size;
            sum.subject = range->subject;
        }
    }
    return sum;
}

void demotion_tabulate(const struct demotion *demotion, struct table *table)
{
    static const struct column columns[] = {{.name = "result", .type = CELL_TEXT},
                                            {.name = "bytes", .type = CELL_SIZE}};
    advice_add_columns(table);
    table->columns.items[ADVICE_EXTRA_BYTES].type = CELL_GROWTH;
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    VECTOR_FOR_EACH(range, &demotion->ranges) {
        AUTO_FIX struct fix fix;
        waste_fix_init(&fix, &range->subject, true);
        AUTO_FREE char *line = fix_line(&fix);
        struct cell *row = table_add_row(table);
        row[ADVICE_ACTION] = cell_text("demote");
        row[ADVICE_PID] = cell_number(range->subject.pid);
        row[ADVICE_MAPPING] = cell_text(range->subject.mapping->name);
        row[ADVICE_START] = cell_number(range->start);
        row[ADVICE_END] = cell_number(range->end);
        row[ADVICE_EXTRA_BYTES] = cell_real(-(double)range->returned);
        row[ADVICE_REASON] = cell_text("zero-filled");
        row[ADVICE_FIX] = cell_text(table_keep(table, line));
        row[ADVICE_COLUMN_COUNT] = cell_text(outcome_infos[range->outcome].name);
        row[ADVICE_COLUMN_COUNT + 1] = cell_number(range->end - range->start);
    }
    struct demoted_range done = demotion_sum(demotion, demotion_aim(demotion));
    table_summarize(table, "dry_run", CELL_BOOLEAN, cell_number(demotion->dry_run));
    table_summarize(table, "resident", CELL_SIZE, cell_number(demotion->resident));
    table_summarize(table, "zero_bytes", CELL_SIZE, cell_optional(demotion->zero_bytes));
    table_summarize(table, "demoted_bytes", CELL_SIZE, cell_number(done.end));
    table_summarize(table, "extra_bytes", CELL_GROWTH, cell_real(-(double)done.returned));
    table_summarize(table, "resident_after", CELL_SIZE, cell_optional(demotion->resident_after));
}
