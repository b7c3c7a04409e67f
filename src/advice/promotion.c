#include "pagesnoop/advice/promotion.h"

void promotion_deinit(struct promotion *promotion)
{
    VECTOR_FREE(&promotion->attempts);
}

void promotion_add(struct promotion *promotion, struct attempt attempt)
{
    size_t count = promotion->attempts.count;
    struct attempt *last = count ? &promotion->attempts.items[count - 1] : NULL;
    if (count && last->range == attempt.range && last->outcome == attempt.outcome &&
        last->end == attempt.start)
        last->end = attempt.end;
    else
        VECTOR_PUSH(&promotion->attempts, attempt);
}

DEFINE_ORDER(by_range, struct attempt, COMPARE(a->range, b->range) ?: COMPARE(a->start, b->start))

void promotion_sort(struct promotion *promotion)
{
    VECTOR_SORT(&promotion->attempts, by_range);
}

uint64_t promotion_bytes(const struct promotion *promotion, enum outcome outcome)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < promotion->attempts.count; i++) {
        const struct attempt *attempt = &promotion->attempts.items[i];
        bytes += attempt->outcome == outcome
                     ? min_u64(attempt->end - attempt->start, attempt->range->bytes)
                     : 0;
    }
    return bytes;
}

void promotion_tabulate(const struct promotion *promotion, struct table *table)
{
    static const struct column columns[] = {{.name = "result", .type = CELL_TEXT},
                                            {.name = "bytes", .type = CELL_SIZE}};
    advice_add_columns(table);
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < promotion->attempts.count; i++) {
        const struct attempt *attempt = &promotion->attempts.items[i];
        struct advised_range part =
            advised_range_part(attempt->range, attempt->start, attempt->end);
        struct cell *row = advice_add_row(promotion->advice, &part, table);
        row[ADVICE_COLUMN_COUNT] = cell_text(outcome_infos[attempt->outcome].name);
        row[ADVICE_COLUMN_COUNT + 1] = cell_number(part.bytes);
    }
    const struct summary *after = promotion->after;
    advice_summarize(promotion->advice, table);
    table_summarize(table, "promoted_bytes", CELL_SIZE,
                    cell_number(promotion_bytes(promotion, OUTCOME_PROMOTED)));
    table_summarize(table, "huge_percent_after", CELL_PERCENT,
                    after ? huge_share_percent(&after->all) : CELL_EMPTY);
    table_summarize(table, "huge_percent_large_after", CELL_PERCENT,
                    after ? huge_share_percent(&after->large) : CELL_EMPTY);
}
