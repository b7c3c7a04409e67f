#include "pagesnoop/advice/promotion.h"

#include <inttypes.h>

void promotion_deinit(struct promotion *promotion)
{
    VECTOR_FREE(&promotion->attempts);
}

DEFINE_ORDER(by_range, struct attempt, COMPARE(a->range, b->range) ?: COMPARE(a->start, b->start))

void promotion_join(struct promotion *promotion)
{
    VECTOR_SORT(&promotion->attempts, by_range);
    struct attempt *last = NULL;
    size_t kept = 0;
    VECTOR_FOR_EACH(attempt, &promotion->attempts) {
        if (last && last->range == attempt->range && last->outcome == attempt->outcome) {
            last->end = attempt->end;
            last->extra = optional_sum(last->extra, attempt->extra);
        } else {
            last = &promotion->attempts.items[kept++];
            *last = *attempt;
        }
    }
    promotion->attempts.count = kept;
}

struct advised_range attempt_part(const struct attempt *attempt)
{
    struct advised_range part = advised_range_part(attempt->range, attempt->start, attempt->end);
    if (attempt->extra.known)
        part.extra = attempt->extra;
    return part;
}

struct advised_range promotion_sum(const struct promotion *promotion, enum outcome outcome)
{
    struct advised_range sum = {.extra = optional_of(0)};
    VECTOR_FOR_EACH(attempt, &promotion->attempts) {
        if (attempt->outcome != outcome)
            continue;
        struct advised_range part = attempt_part(attempt);
        sum.bytes += part.bytes;
        sum.weight += part.weight;
        sum.small_weight += part.small_weight;
        sum.extra = optional_sum(sum.extra, part.extra);
    }
    return sum;
}

uint64_t promotion_bytes(const struct promotion *promotion, enum outcome outcome)
{
    return promotion_sum(promotion, outcome).bytes;
}

char *share_of_time(const struct advice *advice, double weight)
{
    struct cell time = advice_time_share(advice, weight);
    double percent = time.known ? time.real : cell_percent(weight, advice->heat->all.weight).real;
    return xasprintf("%.*f%% of the %s", percent<1, percent> 0 ? percent : 0,
                     time.known ? "CPU time" : "samples");
}

char *max_extra_advice(uint64_t extra)
{
    return xasprintf("--max-extra %" PRIu64 "M would take it all", align_up(extra, MIB) / MIB);
}

char *collapse_obstacle(const struct advised_range *range)
{
    const struct subject *subject = &range->sampled->subject;
    unsigned firm = 0;
    for (unsigned reason = 0; reason < REASON_COUNT && subject->mapping; reason++)
        firm |= subject_can_collapse(subject, 1U << reason) ? 0 : range->reasons & 1U << reason;
    // In brief, such a program lacks only its hugetlb pages, and that stops no collapse.
    if (firm && subject_hugetlb_need(subject))
        return reason_explain(subject, (enum reason)__builtin_ctz(firm));
    return reasons_in_brief(subject, firm ?: range->reasons, false);
}

char *collapse_cure(const struct advised_range *range)
{
    const struct subject *subject = &range->sampled->subject;
    const char *knob = subject_awaits_alignment(subject) ? subject_policy(subject).knob : NULL;
    // "advise" aligns the memory, and by itself gives huge pages only to programs that ask.
    return knob ? xasprintf("echo advise > /sys/kernel/mm/%s", knob) : NULL;
}

void promotion_tabulate(const struct promotion *promotion, struct table *table)
{
    static const struct column columns[] = {{.name = "result", .type = CELL_TEXT},
                                            {.name = "bytes", .type = CELL_SIZE}};
    advice_add_columns(table);
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < promotion->attempts.count; i++) {
        const struct attempt *attempt = &promotion->attempts.items[i];
        struct advised_range part = attempt_part(attempt);
        struct cell *row = advice_add_row(promotion->advice, &part, table);
        row[ADVICE_COLUMN_COUNT] = cell_text(outcome_infos[attempt->outcome].name);
        row[ADVICE_COLUMN_COUNT + 1] = cell_number(part.bytes);
    }
    const struct summary *after = promotion->after;
    advice_summarize(promotion->advice, table);
    table_summarize(table, "promoted_bytes", CELL_SIZE,
                    cell_number(promotion_bytes(promotion, OUTCOME_PROMOTED)));
    table_summarize(table, "added_bytes", CELL_SIZE,
                    cell_number(promotion_sum(promotion, OUTCOME_PROMOTED).extra.value +
                                promotion_sum(promotion, OUTCOME_UNVERIFIED).extra.value));
    table_summarize(table, "max_extra", CELL_SIZE, cell_number(promotion->max_extra));
    table_summarize(table, "huge_percent_after", CELL_PERCENT,
                    after ? huge_share_percent(&after->all) : CELL_EMPTY);
    table_summarize(table, "huge_percent_large_after", CELL_PERCENT,
                    after ? huge_share_percent(&after->large) : CELL_EMPTY);
}
