#include "pagesnoop/output/trial_text.h"

#include "output/fix_text.h"
#include "output/html/blocks.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/advice_text.h"

#include <math.h>

enum {
    LEVELS = 8,
    MOST_DRAWN = 80,
    CHART_INDENT = 10
};

static const char *const measure_limits[MEASURE_COUNT] = {
    [MEASURE_COMMAND] = "your command's count, for each second of the target's CPU time.",
    [MEASURE_INSTRUCTIONS] = "instructions in user mode, for each second of CPU time. That "
                             "misleads where threads spin or poll; --progress counts real work.",
    [MEASURE_PROFILE] = "the profile alone, which takes the time spent outside the ranges as a "
                        "fixed cost of the work. It reads low where that gets faster too, and "
                        "misleads where threads spin; --progress counts real work.",
    [MEASURE_WALL_TIME] = "wall time, in rounds of one run of each variant in random order.",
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
    if (result->was_interrupted)
        print_item(
            printer, TONE_WARN, "Caution: ",
            "The trial was cut short, so the interval is wider, to allow for stopping at will.");
    VECTOR_FOR_EACH(caution, &result->cautions)
        print_item(printer, TONE_WARN, "Caution: ", "%s", *caution);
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
    if (!speedup->known) {
        print_item(printer, TONE_WARN, "", "Unclear: the speed could not be measured.");
        return;
    }
    AUTO_FREE char *figure = speedup_text(speedup, " times as fast");
    AUTO_FREE char *price =
        variant->extra_bytes.number
            ? xasprintf(" for %s more memory", format_size(variant->extra_bytes.number).text)
            : xstrdup(variant->extra_bytes.known ? " for no more memory" : "");
    print_item(printer, verdict_tone(speedup->verdict), "", "%s on huge pages: %s%s.",
               leads[speedup->verdict], figure, price);
    double seconds = ceil(speedup->more_needed * (double)result->duration / SECOND / 10) * 10;
    if (speedup->verdict == SPEED_UNCLEAR)
        print_item(
            printer, TONE_PLAIN, "",
            "The rounds vary too much to tell. At this noise it would take about --duration %.0fs.",
            seconds);
}

static bool was_tried(const struct advised_range *range)
{
    return range->collapsible;
}

void print_process_trial(struct printer *printer, const struct trial_result *result,
                         const struct advice *advice)
{
    print_section(printer, SECTION_DETAIL, "What huge pages gain");
    if (!result->variants.count) {
        print_other_verdict(printer, advice);
        print_item(printer, TONE_PLAIN, "", "Nothing was tried, and nothing was changed.");
        return;
    }
    const struct variant *variant = &result->variants.items[0];
    print_item(printer, TONE_BOLD, "",
               "%s: %s switched between huge and base pages, %zu pairs of rounds in %s",
               advice->catalog->header->target, format_size(result->range_bytes).text,
               variant->pairs.count, format_duration(result->duration).text);
    print_blank_line(printer);
    print_finding(printer, result);
    if (variant->speedup.known)
        draw_rounds(printer, &variant->pairs);
    print_blank_line(printer);
    print_item(printer, TONE_PLAIN, "Measure: ", "%s", measure_limits[result->measure]);
    print_cautions(printer, result);
    AUTO_FREE char *end = aftermath_describe(&result->aftermath, result->started_huge);
    if (result->was_kept)
        print_item(printer, TONE_PLAIN, "Now:     ",
                   "the ranges stay huge, until the memory is freed or the program restarts.");
    else
        print_item(printer, aftermath_is_clean(&result->aftermath) ? TONE_PLAIN : TONE_WARN,
                   "Now:     ", "%s.", end);
    if (variant->speedup.verdict != SPEED_FASTER || result->started_huge)
        return;
    print_runtime_cautions(printer, advice);
    print_section(printer, SECTION_DETAIL, "The fix");
    print_blank_line(printer);
    print_item(printer, TONE_PLAIN, "",
               "To keep it%s:", result->was_kept ? " after a restart" : "");
    print_range_fixes(printer, advice, was_tried);
}

static void print_variants(struct printer *printer, const struct trial_result *result)
{
    static const struct column columns[] = {
        {.name = "variant", .type = CELL_TEXT},
        {.name = "huge", .title = "ON HUGE PAGES", .type = CELL_PERCENT, .flags = COLUMN_KEY},
        {.name = "time", .type = CELL_TIME, .flags = COLUMN_HIDE_EMPTY},
        {.name = "peak", .title = "PEAK MEMORY", .type = CELL_SIZE, .flags = COLUMN_HIDE_EMPTY},
        {.name = "speedup", .title = "SPEED-UP", .type = CELL_TEXT, .flags = COLUMN_HIDE_EMPTY},
        {.name = "verdict", .type = CELL_TEXT},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    VECTOR_FOR_EACH(variant, &result->variants) {
        bool is_compared = variant != result->variants.items && variant->speedup.known;
        AUTO_FREE char *figure = is_compared ? speedup_text(&variant->speedup, "") : NULL;
        struct cell cells[ARRAY_SIZE(columns)] = {
            cell_text(variant->name),
            variant->huge_percent,
            variant->wall_time,
            variant->peak_bytes,
            cell_text(table_keep(&table, figure)),
            cell_text(variant->changes_nothing ? "same page sizes, so not timed"
                      : is_compared            ? speed_verdict_names[variant->speedup.verdict]
                                               : NULL)};
        cells[ARRAY_SIZE(columns) - 1].tone = verdict_tone(variant->speedup.verdict);
        memcpy(table_add_row(&table), cells, sizeof(cells));
    }
    print_table(printer, &table);
}

void print_command_trial(struct printer *printer, const struct trial_result *result)
{
    const struct variant *best = NULL;
    double more_needed = 0;
    size_t rounds = result->variants.items[0].pairs.count;
    VECTOR_FOR_EACH(variant, &result->variants) {
        if (variant->speedup.verdict == SPEED_FASTER &&
            (!best || variant->speedup.value > best->speedup.value))
            best = variant;
        more_needed = fmax(more_needed, variant->speedup.more_needed);
    }
    print_section(printer, SECTION_DETAIL, "What each setting gains");
    print_variants(printer, result);
    print_blank_line(printer);
    if (rounds)
        print_item(printer, TONE_PLAIN, "Measure: ", "%s There were %zu.",
                   measure_limits[result->measure], rounds);
    print_cautions(printer, result);
    if (best) {
        AUTO_FREE char *figure = speedup_text(&best->speedup, " times as fast");
        print_item(printer, TONE_GOOD, "",
                   "Best is %s: %s for %s more memory. To keep it:", best->name, figure,
                   best->extra_bytes.number ? format_size(best->extra_bytes.number).text : "no");
        print_literal(printer, best->fix);
    } else if (more_needed > 0) {
        print_item(printer, TONE_WARN, "",
                   "Unclear: the runs vary too much to tell. At this noise it would take about "
                   "--runs %.0f.",
                   ceil(more_needed * (double)rounds));
    } else {
        print_item(printer, TONE_PLAIN, "",
                   rounds ? "No setting makes it faster."
                          : "No setting changes its page sizes. pagesnoop advise -- COMMAND tells "
                            "what would.");
    }
}
