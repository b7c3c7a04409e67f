#include "pagesnoop/output/promotion_text.h"

#include "output/fix_text.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/answer_text.h"
#include "pagesnoop/output/report_header.h"

static enum tone outcome_tone(enum outcome outcome)
{
    if (outcome <= OUTCOME_ALREADY_HUGE)
        return TONE_GOOD;
    if (outcome == OUTCOME_DRY_RUN)
        return TONE_PLAIN;
    return outcome < OUTCOME_NO_HUGE_PAGE ? TONE_WARN : TONE_BAD;
}

// The most sampled range that has blocks with this outcome. There must be one.
static const struct advised_range *first_with(const struct promotion *promotion,
                                              enum outcome outcome)
{
    const struct attempt *attempt = promotion->attempts.items;
    while (attempt->outcome != outcome)
        attempt++;
    return attempt->range;
}

static void print_done(struct printer *printer, const struct promotion *promotion,
                       const struct advice *later, struct advised_range done)
{
    const struct advice *advice = promotion->advice;
    AUTO_FREE char *share = share_of_time(advice, done.small_weight);
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s", format_size(done.bytes).text);
    if (advice->options.budget)
        buffer_printf(&text, " of a budget of %s", format_size(advice->options.budget).text);
    print_labelled(printer, TONE_BOLD, "Done",
                   promotion->dry_run ? "Nothing was changed. Would promote %s, which takes %s"
                                      : "Promoted %s, which takes %s",
                   buffer_text(&text), share);
    if (!later || !later->heat || summary_share_is_open(promotion->after) ||
        summary_share_is_open(promotion->before))
        return;
    struct cell before = huge_share_percent(&promotion->before->all);
    struct cell after = huge_share_percent(&promotion->after->all);
    if (before.known && after.known)
        print_labelled(printer, TONE_PLAIN, "Huge", "%.0f%% of the accesses, from %.0f%%",
                       after.real, before.real);
}

static void print_left(struct printer *printer, const struct promotion *promotion, enum outcome aim)
{
    const char *label = "Left";
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        struct advised_range rest = promotion_sum(promotion, outcome);
        if (!rest.bytes || outcome == aim)
            continue;
        const struct advised_range *range = first_with(promotion, outcome);
        AUTO_FREE char *share = share_of_time(promotion->advice, rest.small_weight);
        AUTO_FREE char *why = outcome == OUTCOME_SKIPPED ? collapse_obstacle(range) : NULL;
        AUTO_FREE char *more =
            outcome == OUTCOME_MAX_EXTRA
                ? max_extra_advice(promotion_sum(promotion, aim).extra.value + rest.extra.value)
                : NULL;
        print_labelled(printer, outcome_tone(outcome), label, "%s %s (%s): %s%s%s",
                       format_size(rest.bytes).text, outcome_infos[outcome].name, share,
                       why ?: outcome_infos[outcome].meaning, more ? "; " : "", more ?: "");
        label = "";
        AUTO_FREE char *cure = why ? collapse_cure(range) : NULL;
        if (cure)
            print_labelled_command(printer, "", COLLAPSE_CURE_LEAD, "%s", cure);
    }
}

static void print_attempts(struct printer *printer, const struct promotion *promotion, size_t limit)
{
    AUTO_TABLE struct table table = {0};
    range_text_add_columns(&table);
    table_add_columns(&table, &(struct column){.name = "result", .type = CELL_TEXT}, 1);
    for (size_t i = 0; i < promotion->attempts.count; i++) {
        const struct attempt *attempt = &promotion->attempts.items[i];
        struct advised_range part = attempt_part(attempt);
        struct cell *result =
            range_text_add_row(&table, promotion->advice, &part) + RANGE_TEXT_COLUMNS;
        *result = cell_text(outcome_infos[attempt->outcome].name);
        result->tone = outcome_tone(attempt->outcome);
    }
    print_range_table(printer, &table, limit);
}

static void add_run(struct table *table, const char *name, const struct advice *advice,
                    const struct summary *summary)
{
    const struct event_heat *heat = advice->heat;
    bool sized = heat && !summary_share_is_open(summary);
    struct cell *row = table_add_row(table);
    row[0] = cell_text(name);
    row[1] = cell_number(summary->samples);
    row[2] = sized ? huge_share_percent(&summary->all) : CELL_EMPTY;
    row[3] = sized ? advice_time_share(advice, heat->small.weight) : CELL_EMPTY;
    row[4] = cell_nonzero(advice->resident);
}

static void print_comparison(struct printer *printer, const struct promotion *promotion,
                             const struct advice *later)
{
    static const struct column columns[] = {
        {.name = "run", .title = "", .type = CELL_TEXT},
        {.name = "samples", .type = CELL_COUNT, .flags = COLUMN_MINOR},
        {.name = "huge", .title = "ON HUGE PAGES", .type = CELL_PERCENT, .flags = COLUMN_KEY},
        {.name = "small",
         .title = "CPU TIME ON BASE PAGES",
         .type = CELL_PERCENT,
         .flags = COLUMN_HIDE_EMPTY},
        {.name = "resident", .type = CELL_SIZE},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    add_run(&table, "before", promotion->advice, promotion->before);
    add_run(&table, "after", later, promotion->after);
    print_blank_line(printer);
    print_table(printer, &table);
    AUTO_FREE char *doubt = report_doubt(later->catalog, promotion->after);
    if (doubt)
        print_item(printer, TONE_WARN, "", "After: %s", doubt);
}

// Also where a collapse works but the program has a better way, or a reason against it.
static bool needs_its_fix(const struct advised_range *range)
{
    return !range->collapsible || subject_has_own_way(&range->sampled->subject);
}

static bool changes_page_cache(const struct promotion *promotion)
{
    VECTOR_FOR_EACH(range, &promotion->advice->ranges)
        if (range->sampled->mapping->backing == BACKING_FILE && range->collapsible)
            return true;
    return false;
}

// Resident memory before and after would not tell: the program grows and shrinks meanwhile.
static void print_cost(struct printer *printer, const struct promotion *promotion, uint64_t extra)
{
    if (extra)
        print_labelled(printer, TONE_PLAIN, "Cost", "at most %s more memory, of the %s allowed",
                       format_size(extra).text, format_size(promotion->max_extra).text);
    else
        print_labelled(printer, TONE_PLAIN, "Cost", "no more memory");
    if (changes_page_cache(promotion))
        print_labelled(printer, TONE_WARN, "", "it affects every process that uses the same file");
}

void print_promotion(struct printer *printer, const struct promotion *promotion,
                     const struct advice *later)
{
    const struct advice *advice = promotion->advice;
    AUTO_FREE char *title = report_title(advice->catalog, promotion->before);
    print_item(printer, TONE_BOLD, "", "%s", title);
    enum outcome aim = promotion->dry_run ? OUTCOME_DRY_RUN : OUTCOME_PROMOTED;
    struct advised_range done = promotion_sum(promotion, aim);
    if (done.bytes)
        print_done(printer, promotion, later, done);
    else
        print_labelled(printer, TONE_BOLD, "Done", "Nothing %s promoted",
                       promotion->dry_run ? "would be" : "was");
    if (!promotion->attempts.count) {
        print_other_verdict(printer, advice);
        return;
    }
    print_left(printer, promotion, aim);
    if (done.bytes)
        print_cost(printer, promotion, done.extra.value);
    if (!promotion_bytes(promotion, OUTCOME_GONE) || done.bytes)
        print_answer_fix(printer, advice, promotion->dry_run && done.bytes);
    if (done.bytes && !subject_split_obstacle(&first_with(promotion, aim)->sampled->subject)) {
        AUTO_FREE char *trial =
            advice_command(advice, promotion->dry_run ? "trial" : "trial --split");
        print_labelled_command(printer, "Worth", "not measured yet:", "%s", trial);
    }
    if (promotion->dry_run)
        print_runtime_cautions(printer, advice);
}

void print_promotion_evidence(struct printer *printer, const struct promotion *promotion,
                              const struct advice *later, size_t limit)
{
    print_blank_line(printer);
    print_advice_counts(printer, promotion->advice, promotion->before, NULL, NULL);
    if (promotion->attempts.count)
        print_attempts(printer, promotion, limit);
    if (later)
        print_comparison(printer, promotion, later);
    print_range_fixes(printer, promotion->advice, needs_its_fix);
}
