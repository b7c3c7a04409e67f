#include "pagesnoop/output/promotion_text.h"

#include "output/fix_text.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/report_header.h"

static enum tone outcome_tone(enum outcome outcome)
{
    if (outcome <= OUTCOME_ALREADY_HUGE)
        return TONE_GOOD;
    if (outcome == OUTCOME_DRY_RUN)
        return TONE_PLAIN;
    return outcome < OUTCOME_NO_HUGE_PAGE ? TONE_WARN : TONE_BAD;
}

// Resident memory before and after would not tell: the program grows and shrinks meanwhile.
static void print_done(struct printer *printer, const struct promotion *promotion,
                       struct advised_range done)
{
    const struct advice *advice = promotion->advice;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s", format_size(done.bytes).text);
    if (advice->options.budget)
        buffer_printf(&text, " of a budget of %s", format_size(advice->options.budget).text);
    print_item(printer, TONE_BOLD, "",
               promotion->dry_run ? "Would promote %s. Nothing was changed."
                                  : "Promoted %s, and saw each block huge.",
               buffer_text(&text));
    AUTO_FREE char *price =
        done.extra.value
            ? xasprintf("at most %s more memory, of the %s allowed",
                        format_size(done.extra.value).text, format_size(promotion->max_extra).text)
            : xstrdup("no more memory");
    print_item(printer, TONE_PLAIN, "",
               "These blocks took %.0f%% of the small-page samples, and cost %s.",
               cell_percent(done.small_weight, advice->heat->small.weight).real, price);
}

static void print_outcomes(struct printer *printer, const struct promotion *promotion)
{
    enum outcome aim = promotion->dry_run ? OUTCOME_DRY_RUN : OUTCOME_PROMOTED;
    struct advised_range done = promotion_sum(promotion, aim);
    if (done.bytes)
        print_done(printer, promotion, done);
    else
        print_item(printer, TONE_BOLD, "", "Nothing %s promoted.",
                   promotion->dry_run ? "would be" : "was");
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        struct advised_range rest = promotion_sum(promotion, outcome);
        if (!rest.bytes || outcome == aim)
            continue;
        AUTO_FREE char *share = share_of_time(promotion->advice, rest.small_weight);
        AUTO_FREE char *cure = outcome == OUTCOME_MAX_EXTRA
                                   ? max_extra_advice(done.extra.value + rest.extra.value)
                                   : NULL;
        print_item(printer, outcome_tone(outcome), "  ", "%s %s (%s): %s%s%s.",
                   format_size(rest.bytes).text, outcome_infos[outcome].name, share,
                   outcome_infos[outcome].meaning, cure ? "; " : "", cure ?: "");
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
    const char *option = later->snapshots->is_of_code ? " --code" : "";
    AUTO_FREE char *doubt = report_doubt(later->catalog, promotion->after);
    if (doubt)
        print_item(printer, TONE_WARN, "", "After: %s", doubt);
    print_blank_line(printer);
    print_item(
        printer, TONE_PLAIN, "",
        "Whether it runs faster, pagesnoop trial%s --split can tell. The change "
        "lasts until the memory is freed or the program restarts; pagesnoop advise%s gives the "
        "lasting fix.",
        option, option);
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

void print_promotion(struct printer *printer, const struct promotion *promotion,
                     const struct advice *later, size_t limit)
{
    print_advice_title(printer, promotion->advice, promotion->before, NULL, NULL);
    if (!promotion->attempts.count) {
        print_other_verdict(printer, promotion->advice);
        print_item(printer, TONE_PLAIN, "", "Nothing was changed.");
        return;
    }
    print_outcomes(printer, promotion);
    print_runtime_cautions(printer, promotion->advice);
    if (changes_page_cache(promotion))
        print_item(printer, TONE_WARN, "",
                   "A file's pages are in the page cache, which is shared: every process that uses "
                   "the same file is affected.");
    print_attempts(printer, promotion, limit);
    if (later)
        print_comparison(printer, promotion, later);
    print_range_fixes(printer, promotion->advice, needs_its_fix);
}
