#include "pagesnoop/output/trial_text.h"

#include "output/fix_text.h"
#include "output/html/blocks.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/answer_text.h"

#include <math.h>

enum {
    LEVELS = 8,
    MOST_DRAWN = 80,
    CHART_INDENT = 10
};

static const char *const measure_limits[MEASURE_COUNT] = {
    [MEASURE_COMMAND] = "your command's count, for each second of the target's CPU time",
    [MEASURE_CALLS] = "the calls of your function, for each second of the target's CPU time",
    [MEASURE_INSTRUCTIONS] =
        "instructions in user mode, for each second of CPU time. That misleads "
        "where working threads also spin; --progress and --count do not",
    [MEASURE_PROFILE] =
        "the profile, which takes the time outside the ranges as a fixed cost of the "
        "work. That misleads where working threads also spin; --progress and "
        "--count do not",
    [MEASURE_WALL_TIME] = "wall time, in rounds of one run of each variant in random order",
    [MEASURE_RATE] = "the load's own rate, in rounds of one run of each variant in random order",
};

static enum tone verdict_tone(enum speed_verdict verdict)
{
    return verdict == SPEED_FASTER    ? TONE_GOOD
           : verdict == SPEED_SLOWER  ? TONE_BAD
           : verdict == SPEED_UNCLEAR ? TONE_WARN
                                      : TONE_PLAIN;
}

// With a third decimal where two would hide which side of 1 a bound is on.
static char *speedup_text(const struct speedup *speedup, const char *unit)
{
    int decimals = fmin(fabs(speedup->low - 1), fabs(speedup->high - 1)) < 0.005 ? 3 : 2;
    return xasprintf("%.*f%s (%.*f to %.*f)", decimals, speedup->value, unit, decimals,
                     speedup->low, decimals, speedup->high);
}

static void print_cautions(struct printer *printer, const struct trial_result *result)
{
    VECTOR_FOR_EACH(caution, &result->cautions)
        print_labelled(printer, TONE_WARN, "Note", "%s", *caution);
    VECTOR_FOR_EACH(next, &result->suggestions)
        print_labelled_command(printer, "Next", next->lead, "%s", next->command);
}

static char *price_text(const struct variant *variant)
{
    if (!variant->extra_bytes.known)
        return NULL;
    return variant->extra_bytes.number
               ? xasprintf("%s more memory", format_size(variant->extra_bytes.number).text)
               : xstrdup("no more memory");
}

static void draw_line(const struct printer *printer, bool is_base, const double *rates,
                      size_t count, double low, double high)
{
    static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        int level = high > low ? (int)lround((LEVELS - 1) * (rates[i] - low) / (high - low)) : 0;
        buffer_printf(&text, "%s",
                      printer->style.utf8 ? blocks[level] : (char[]){(char)('1' + level), 0});
    }
    struct printer unwrapped = *printer;
    unwrapped.style.width = 0;
    print_paragraph(&unwrapped, is_base ? TONE_WARN : TONE_GOOD, "  %s   %s",
                    is_base ? "base" : "huge", buffer_text(&text));
}

// One column for each pair, or for each few.
static void draw_rounds(struct printer *printer, const round_pairs *pairs)
{
    size_t room =
        printer->style.width
            ? min_u64(max_u64(printer->style.width, 2 * CHART_INDENT) - CHART_INDENT, MOST_DRAWN)
            : MOST_DRAWN;
    size_t step = (pairs->count + room - 1) / room, count = pairs->count / step;
    double rates[2][MOST_DRAWN] = {0}, low = INFINITY, high = 0, usual = 0;
    for (size_t i = 0; i < count * step; i++) {
        rates[0][i / step] += pairs->items[i].changed;
        rates[1][i / step] += pairs->items[i].base;
        usual += pairs->items[i].base / (double)count;
    }
    for (size_t i = 0; i < 2 * count; i++) {
        low = fmin(low, rates[i % 2][i / 2]);
        high = fmax(high, rates[i % 2][i / 2]);
    }
    for (size_t i = 0; i < 2 * count; i++)
        rates[i % 2][i / 2] /= usual;
    print_blank_line(printer);
    if (printer->format == FORMAT_HTML)
        html_put_rounds(printer->blocks, rates[0], rates[1], count);
    for (size_t line = 0; line < 2 && printer->format == FORMAT_TEXT; line++)
        draw_line(printer, line, rates[line], count, low / usual, high / usual);
    print_item(printer, TONE_DIM, "         ",
               "The speed of each round, from %.2f to %.2f times the mean on base pages.",
               low / usual, high / usual);
}

static void print_finding(struct printer *printer, const struct trial_result *result)
{
    static const char *const leads[SPEED_VERDICT_COUNT] = {"Unclear", "Faster", "Slower",
                                                           "No difference"};
    const struct variant *variant = &result->variants.items[0];
    const struct speedup *speedup = &variant->speedup;
    AUTO_FREE char *figure = speedup_text(speedup, " times as fast");
    AUTO_FREE char *price = price_text(variant);
    if (speedup->known)
        print_labelled(printer, verdict_tone(speedup->verdict), "Worth", "%s on huge pages: %s",
                       leads[speedup->verdict], figure);
    else
        print_labelled(printer, TONE_WARN, "Worth", "Unclear: the speed could not be measured");
    print_labelled(printer, TONE_PLAIN, "Cost", "%s%sthe trial itself slowed it by up to %.0f%%",
                   price ?: "", price ? "; " : "", fmax(ceil(100 * result->own_cost), 1));
}

static bool was_tried(const struct advised_range *range)
{
    return range->collapsible;
}

static void print_process_trial(struct printer *printer, const struct trial_result *result,
                                const struct advice *advice, bool verbose)
{
    print_section(printer, SECTION_DETAIL, "What huge pages gain");
    if (!result->variants.count) {
        print_other_verdict(printer, advice);
        print_item(printer, TONE_PLAIN, "", "Nothing was tried, and nothing was changed.");
        return;
    }
    const struct variant *variant = &result->variants.items[0];
    bool needs_fix = trial_best(result) && !result->started_huge;
    print_item(printer, TONE_BOLD, "", "%s, %s switched for %s", advice->catalog->header->target,
               format_size(result->range_bytes).text, format_duration(result->duration).text);
    print_finding(printer, result);
    if (needs_fix)
        print_answer_fix(printer, advice, !result->was_kept);
    AUTO_FREE char *end = aftermath_describe(&result->aftermath, result->started_huge);
    print_labelled(
        printer,
        result->was_kept || aftermath_is_clean(&result->aftermath) ? TONE_PLAIN : TONE_WARN, "Now",
        "%s",
        result->was_kept ? "the ranges stay huge, until the memory is freed or the program restarts"
                         : end);
    print_cautions(printer, result);
    if (!verbose)
        return;
    print_labelled(printer, TONE_PLAIN, "By",
                   "%s. There were %zu pairs of rounds, switched between huge and base pages.",
                   measure_limits[result->measure], variant->pairs.count);
    if (variant->speedup.known)
        draw_rounds(printer, &variant->pairs);
    if (!needs_fix)
        return;
    print_runtime_cautions(printer, advice);
    print_section(printer, SECTION_DETAIL, "The fix");
    print_blank_line(printer);
    print_item(printer, TONE_PLAIN, "",
               "To keep it%s:", result->was_kept ? " after a restart" : "");
    print_range_fixes(printer, advice, was_tried);
}

static struct cell ratio_cell(struct table *table, const struct speedup *ratio, bool is_compared)
{
    AUTO_FREE char *text = is_compared && ratio->known ? speedup_text(ratio, "") : NULL;
    return cell_text(table_keep(table, text));
}

static struct cell time_cell(struct table *table, struct cell time)
{
    if (time.known)
        time.label = table_keep(table, format_duration(time.number).text);
    return time;
}

static void print_speeds(struct printer *printer, const struct trial_result *result)
{
    static const struct column columns[] = {
        {.name = "variant", .type = CELL_TEXT},
        {.name = "huge", .type = CELL_PERCENT},
        {.name = "time", .type = CELL_TIME, .flags = COLUMN_HIDE_EMPTY},
        {.name = "rate", .type = CELL_REAL, .flags = COLUMN_HIDE_EMPTY},
        {.name = "speedup", .title = "SPEED-UP", .type = CELL_TEXT, .flags = COLUMN_HIDE_EMPTY},
        {.name = "verdict", .type = CELL_TEXT, .flags = COLUMN_WRAP},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    VECTOR_FOR_EACH(variant, &result->variants) {
        bool is_compared = variant != result->variants.items;
        struct cell speed = variant->speed;
        if (speed.real >= 100)
            speed.label = table_keep(&table, format_count(saturate_u64(speed.real)).text);
        struct cell verdict =
            cell_text(variant->not_timed ? table_printf(&table, "not timed: %s", variant->not_timed)
                      : is_compared      ? speed_verdict_names[variant->speedup.verdict]
                                         : NULL);
        verdict.tone = variant->not_timed ? TONE_DIM : verdict_tone(variant->speedup.verdict);
        bool has_time = speed.known && result->measure == MEASURE_WALL_TIME;
        struct cell cells[ARRAY_SIZE(columns)] = {
            cell_text(variant->name),
            variant->huge_percent,
            has_time ? time_cell(&table, cell_number(saturate_u64(SECOND / speed.real)))
                     : CELL_EMPTY,
            has_time ? CELL_EMPTY : speed,
            ratio_cell(&table, &variant->speedup, is_compared),
            verdict};
        memcpy(table_add_row(&table), cells, sizeof(cells));
    }
    print_blank_line(printer);
    print_table(printer, &table);
}

// Either the ratios to as-is, or what one run used.
static void print_usage(struct printer *printer, const struct trial_result *result, bool as_ratios)
{
    static const struct column ratios[] = {
        {.name = "variant", .type = CELL_TEXT},
        {.name = "latency", .type = CELL_TEXT, .flags = COLUMN_HIDE_EMPTY},
        {.name = "cpu", .title = "CPU FOR THE SAME WORK", .type = CELL_TEXT},
        {.name = "memory", .type = CELL_TEXT},
    };
    static const struct column amounts[] = {
        {.name = "variant", .type = CELL_TEXT},
        {.name = "user", .type = CELL_TIME},
        {.name = "system", .type = CELL_TIME},
        {.name = "faults", .type = CELL_COUNT},
        {.name = "peak", .title = "PEAK MEMORY", .type = CELL_SIZE},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, as_ratios ? ratios : amounts,
                      as_ratios ? ARRAY_SIZE(ratios) : ARRAY_SIZE(amounts));
    VECTOR_FOR_EACH(variant, &result->variants) {
        if (!variant->speedup.known || (as_ratios && variant == result->variants.items))
            continue;
        struct cell *cells = table_add_row(&table);
        cells[0] = cell_text(variant->name);
        cells[1] = as_ratios ? ratio_cell(&table, &variant->latency, true)
                             : time_cell(&table, variant->user_time);
        cells[2] = as_ratios ? ratio_cell(&table, &variant->cpu, true)
                             : time_cell(&table, variant->system_time);
        cells[3] = as_ratios ? ratio_cell(&table, &variant->memory, true) : variant->faults;
        if (!as_ratios)
            cells[4] = variant->peak_bytes;
    }
    if (!table.row_count)
        return;
    print_blank_line(printer);
    print_table(printer, &table);
}

static void print_best(struct printer *printer, const struct trial_result *result,
                       const struct variant *best)
{
    AUTO_FREE char *figure = speedup_text(&best->speedup, " times as fast");
    uint64_t usual = result->variants.items[0].peak_bytes.number;
    AUTO_FREE char *price =
        best->memory.verdict == SPEED_SLOWER // its ratio is clearly below 1
            ? xasprintf("%s less memory", format_size(usual - best->peak_bytes.number).text)
            : price_text(best);
    print_labelled(printer, TONE_GOOD, "Worth", "Best is %s: %s", best->name, figure);
    if (price)
        print_labelled(printer, TONE_PLAIN, "Cost", "%s%s%s", price,
                       best->pool_bytes ? "; the hugetlb pool must hold " : "",
                       best->pool_bytes ? format_size(best->pool_bytes).text : "");
    if (result->pool_command)
        print_labelled_command(printer, "Fix", "", "%s", result->pool_command);
    if (strcmp(best->name, "thp-off") != 0)
        print_labelled_command(printer, result->pool_command ? "" : "Fix", "", "%s", best->fix);
    else
        print_labelled(printer, TONE_PLAIN, "Fix", "%s", best->fix);
    if (best->is_control)
        print_labelled(printer, TONE_WARN, "Note", "That gain does not come from huge pages.");
    else if (best + 1 < result->variants.items + result->variants.count && best[1].is_control &&
             best[1].speedup.verdict == SPEED_FASTER)
        print_labelled(printer, TONE_WARN, "Note",
                       "Without huge pages, the rest of the setting gives %.2f.",
                       best[1].speedup.value);
    if (result->runtime_caution &&
        best->huge_percent.real > result->variants.items[0].huge_percent.real)
        print_labelled(printer, TONE_WARN, "Note", "%s", result->runtime_caution);
}

static void print_no_gain(struct printer *printer, const struct trial_result *result)
{
    bool is_unclear = false, is_timed = false;
    const char *doubt = result->variants.items[0].speedup.known
                            ? "Unclear: the runs vary too much to tell"
                            : "Unclear: the speed could not be measured";
    VECTOR_FOR_EACH(variant, &result->variants) {
        if (variant == result->variants.items || variant->not_timed || variant->is_control)
            continue;
        is_timed = true;
        is_unclear |= variant->speedup.verdict == SPEED_UNCLEAR;
    }
    print_labelled(printer, is_unclear ? TONE_WARN : TONE_PLAIN, "Worth", "%s",
                   is_unclear ? doubt
                   : is_timed
                       ? "No variant that was timed makes it faster"
                       : "Not measured: no variant that could be tried changes its page sizes");
}

static void print_restart_trial(struct printer *printer, const struct trial_result *result,
                                bool verbose)
{
    const struct variant *best = trial_best(result);
    print_section(printer, SECTION_DETAIL, "What each setting gains");
    if (best)
        print_best(printer, result, best);
    else
        print_no_gain(printer, result);
    print_cautions(printer, result);
    if (verbose)
        print_labelled(printer, TONE_PLAIN, "By", "%s. There were %zu rounds in %s.",
                       measure_limits[result->measure], result->variants.items[0].pairs.count,
                       format_duration(result->duration).text);
    print_speeds(printer, result);
    print_usage(printer, result, result->is_of_server);
    if (verbose)
        print_usage(printer, result, !result->is_of_server);
}

void print_trial(struct printer *printer, const struct trial_result *result,
                 const struct advice *advice, bool verbose)
{
    verbose |= printer->format == FORMAT_HTML;
    if (result->command)
        print_restart_trial(printer, result, verbose);
    else
        print_process_trial(printer, result, advice, verbose);
}
