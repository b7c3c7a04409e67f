#include "pagesnoop/output/advice_text.h"

#include "output/fix_text.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/output/report_text.h"

#include <math.h>

enum {
    DEFAULT_ROWS = 8,
    CURVE_ROWS = 6,
    LEAST_PER_BLOCK = 5, // samples
    MANY_FAULTS = 10000, // a second
    NOTICEABLE_PERCENT = 3
};

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

void print_advice_counts(struct printer *printer, const struct advice *advice,
                         const struct summary *summary, const char *selection,
                         const struct remarks *remarks)
{
    AUTO_FREE char *counts = report_counts(summary);
    AUTO_FREE char *headline = report_headline(advice->catalog, summary);
    print_item(printer, TONE_PLAIN, "", "%s%s", selection ? "In the whole recording, " : "",
               counts);
    if (selection)
        print_item(printer, TONE_ACCENT, "", "Selected %s by %s.",
                   format_count(summary->selected).text, selection);
    if (headline)
        print_item(printer, TONE_PLAIN, "", "%s", headline);
    if (remarks)
        print_remarks(printer, remarks);
    print_blank_line(printer);
}

static double unplaced_percent(const struct event_heat *heat)
{
    return percent(heat_unplaced(heat), heat_total(heat));
}

static void print_nothing_to_gain(struct printer *printer, const struct advice *advice)
{
    const struct event_heat *heat = advice->heat;
    double small = percent(heat->small.weight, heat->all.weight);
    print_item(printer, TONE_GOOD, "", "Nothing to gain here.");
    if (small < NOTICEABLE_PERCENT)
        print_item(printer, TONE_PLAIN, "", "Only %.1f%% of the samples fell on base pages.",
                   small);
    else if (heat->by_tlb)
        print_item(printer, TONE_PLAIN, "", "Next to no access to a base page missed the TLB.");
    else
        print_item(printer, TONE_PLAIN, "",
                   "The TLB already covers the few base pages that took %.0f%% of the samples.",
                   small);
}

// What is in the way where a longer time would not help, or NULL.
static const char *why_no_samples(const struct advice *advice, double samples)
{
    const struct catalog *catalog = advice->catalog;
    if (catalog->totals.was_cut_off)
        return "Sampling stops when a set-uid program starts. Attach to it with -p, as root.";
    if (advice->is_of_window && samples < LEAST_SAMPLES_TO_ADVISE)
        return "Only those within --time count. Widen it.";
    if (samples >= 10 || (samples > 0 && catalog->duty.bursts))
        return NULL;
    if (totals_show_sleep(&catalog->totals))
        return "The target hardly ran. Sample it while it is under load.";
    if (catalog->totals.system_time.value > 4 * catalog->totals.user_time.value + 50 * MILLISECOND)
        return "The target spent its time in the kernel, which was not sampled.";
    return catalog->duration < SECOND ? "Less than a second is too short to judge."
                                      : "Sample it for longer (--duration), or faster (-F).";
}

static void print_too_few(struct printer *printer, const struct advice *advice)
{
    double samples = advice->heat ? advice->heat->all.samples : 0;
    if (samples >= LEAST_SAMPLES_TO_ADVISE)
        print_item(printer, TONE_WARN, "",
                   "Cannot tell. More samples are needed: these are spread too thinly.");
    else
        print_item(printer, TONE_WARN, "",
                   "Cannot tell. More samples are needed: there are %.0f, and ranking takes %d.",
                   samples, LEAST_SAMPLES_TO_ADVISE);
    const char *obstacle = why_no_samples(advice, samples);
    if (obstacle) {
        print_item(printer, TONE_PLAIN, "", "%s", obstacle);
        return;
    }
    double seconds = 1 + 4 * (double)advice->catalog->duration / SECOND *
                             fmax(LEAST_SAMPLES_TO_ADVISE / samples, 1);
    AUTO_FREE char *again = advice_command(advice, "advise");
    if (again)
        print_labelled_command(printer, "Next", "", "%s --duration %.0fs", again, seconds);
    else // -F would end the bursts, and slow the target
        print_item(printer, TONE_PLAIN, "", "Sample about %.0f s of such work%s.", seconds,
                   advice->catalog->duty.bursts ? "" : ", or sample faster (-F)");
}

static void print_unplaced(struct printer *printer, const struct advice *advice)
{
    AUTO_FREE char *why = evidence_explain_most(&advice->heat->evidence, advice->catalog);
    // Someone who has just applied a fix must learn that it took.
    double huge = percent(advice->heat->huge.weight, advice->heat->located.weight);
    AUTO_FREE char *news =
        xasprintf(" if more is to gain: %.0f%% went to huge pages already", huge);
    print_item(printer, TONE_WARN, "", "Cannot tell%s. %s",
               huge >= 50 && evidence_coverage(&advice->heat->evidence).real >= 50 ? news : "",
               why ?: "Too many of the accesses have no address or no page size.");
}

void print_other_verdict(struct printer *printer, const struct advice *advice)
{
    switch (advice->verdict) {
    case VERDICT_NOTHING_TO_GAIN:
        print_nothing_to_gain(printer, advice);
        break;
    case VERDICT_OVER_BUDGET:
        print_item(printer, TONE_WARN, "", "A budget of %s holds no huge page: one takes %s.",
                   format_size(advice->options.budget).text,
                   format_size(advice->snapshots->pmd_size).text);
        break;
    case VERDICT_TOO_FEW:
        print_too_few(printer, advice);
        break;
    case VERDICT_UNLOCATED:
    case VERDICT_UNSIZED:
        print_unplaced(printer, advice);
        break;
    case VERDICT_FIRST_TOUCHES:
        print_item(printer, TONE_WARN, "",
                   "Cannot tell what is hot: page faults say nothing of a page's later use.");
        if (!advice->ranges.count)
            print_item(printer, TONE_PLAIN, "",
                       advice->heat->unsized.samples > advice->heat->small.samples
                           ? "The sizes of the pages that they took are not known."
                           : "No mapping took a huge page's worth of base pages.");
        break;
    default:
        break;
    }
}

static const struct column range_columns[RANGE_TEXT_COLUMNS] = {
    {.name = "pid", .type = CELL_ID, .flags = COLUMN_MINOR},
    {.name = "mapping", .type = CELL_NAME},
    {.name = "start", .type = CELL_ADDRESS},
    {.name = "size", .type = CELL_SIZE},
    {.name = "share", .type = CELL_PERCENT, .flags = COLUMN_HIDE_EMPTY},
    {.name = "adds", .type = CELL_SIZE, .flags = COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {.name = "why_not", .title = "WHY NOT HUGE", .type = CELL_TEXT, .flags = COLUMN_MINOR},
};

void range_text_add_columns(struct table *table)
{
    table_add_columns(table, range_columns, RANGE_TEXT_COLUMNS);
}

struct cell *range_text_add_row(struct table *table, const struct advice *advice,
                                const struct advised_range *range)
{
    AUTO_FREE char *label = sampled_mapping_label(range->sampled);
    AUTO_FREE char *reasons = reasons_join(range->reasons);
    struct cell cells[RANGE_TEXT_COLUMNS] = {
        cell_nonzero(range->sampled->subject.pid),
        cell_text(table_keep(table, label)),
        cell_number(range->start),
        cell_number(range->bytes),
        advice->verdict == VERDICT_FIRST_TOUCHES
            ? CELL_EMPTY
            : cell_percent(range->weight, advice->heat->located.weight),
        cell_optional(range->extra),
        cell_text(table_keep(table, reasons)),
    };
    return memcpy(table_add_row(table), cells, sizeof(cells));
}

void print_range_table(struct printer *printer, struct table *table, size_t limit)
{
    table_limit(table, limit ? limit : DEFAULT_ROWS);
    print_blank_line(printer);
    print_table(printer, table);
}

static bool knows_all_memory(const struct advice *advice)
{
    return advice->unexamined.real < NOTICEABLE_PERCENT;
}

static struct cell share_of_resident(const struct advice *advice, uint64_t bytes)
{
    return knows_all_memory(advice) && bytes <= advice->resident
               ? cell_percent((double)bytes, (double)advice->resident)
               : CELL_EMPTY;
}

static void print_price(struct printer *printer, const struct advice *advice)
{
    uint64_t extra = 0, unpriced = 0;
    bool is_loose = false;
    VECTOR_FOR_EACH(range, &advice->ranges) {
        const struct mapping_snapshot *seen = range->sampled->subject.mapping;
        extra += range->extra.value;
        unpriced += range->extra.known ? 0 : range->bytes;
        is_loose |= range->extra.value && seen && seen->shared && !seen->object_bytes.known;
    }
    AUTO_BUFFER struct buffer text = {0};
    if (unpriced == advice->chosen.bytes)
        buffer_printf(&text, "unknown, as no snapshot shows these ranges.");
    else if (extra)
        buffer_printf(&text,
                      "up to %s more resident memory, to fill holes and copy what a fork shares.",
                      format_size(extra).text);
    else
        buffer_printf(&text, "no more memory, as they have no holes to fill.");
    if (unpriced && unpriced < advice->chosen.bytes)
        buffer_printf(&text, " That leaves out %s that no snapshot shows.",
                      format_size(unpriced).text);
    if (is_loose)
        buffer_printf(&text, " Shared memory may cost much less: only root can see what it holds.");
    print_item(printer, TONE_PLAIN, "Price:   ", "%s", buffer_text(&text));
}

static void print_choice(struct printer *printer, const struct advice *advice)
{
    const struct curve_point *chosen = &advice->chosen;
    struct short_text size = format_size(chosen->bytes);
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "Promote %s range%s: these %s", format_count(advice->ranges.count).text,
                  plural(advice->ranges.count), size.text);
    struct cell share = share_of_resident(advice, chosen->bytes);
    if (share.known)
        buffer_printf(&text, ", %.*f%% of resident memory,", share.real < 1, share.real);
    print_item(printer, TONE_BOLD, "", "%s take %.0f%% of the small-page samples.",
               buffer_text(&text), percent(chosen->small_weight, advice->heat->small.weight));
    print_price(printer, advice);
}

static void print_ceiling(struct printer *printer, const struct advice *advice)
{
    struct cell ceiling = advice_time_share(advice, advice->chosen.small_weight);
    double unplaced = advice_unplaced_share(advice).real;
    AUTO_FREE char *doubt = xasprintf(
        ", and %.0f%% to accesses without an address or a page size, which may lie there too",
        unplaced);
    if (ceiling.known)
        print_item(printer, TONE_PLAIN, "Ceiling: ",
                   "%.0f%% of the CPU time went to %s in these ranges%s. Huge pages save only "
                   "the page walks within that, not the cache misses, so expect less.",
                   ceiling.real, advice->snapshots->is_of_code ? "code" : "accesses",
                   unplaced >= 1 ? doubt : "");
    else
        print_item(printer, TONE_PLAIN, "Ceiling: ",
                   "unknown, since these samples count accesses and not time. --source timer gives "
                   "one.");
}

// What base pages cost outside the sampled accesses.
static void print_other_costs(struct printer *printer, const struct advice *advice)
{
    const struct totals *totals = &advice->catalog->totals;
    double seconds = (double)advice->catalog->duration / SECOND;
    uint64_t faults = seconds > 0 ? saturate_u64((double)totals->faults.value / seconds) : 0;
    double system = (double)totals->system_time.value;
    AUTO_BUFFER struct buffer text = {0};
    if (totals->system_time.known && totals->user_time.known)
        buffer_printf(&text, ", %.0f%% of the CPU time in the kernel",
                      percent(system, system + (double)totals->user_time.value));
    if (totals->faults.known)
        buffer_printf(&text, ", %s page fault%s a second", format_count(faults).text,
                      plural(faults));
    if (totals->dtlb_misses.known && totals->cpu_time.value)
        buffer_printf(&text,
                      ", %s data TLB misses for each second of CPU time, as counted by the CPU",
                      format_count(saturate_u64((double)totals->dtlb_misses.value * SECOND /
                                                (double)totals->cpu_time.value))
                          .text);
    if (advice->page_tables)
        buffer_printf(&text, ", %s%s of page tables", knows_all_memory(advice) ? "" : "at least ",
                      format_size(advice->page_tables).text);
    if (text.size)
        print_item(printer, TONE_PLAIN, "Besides: ", "%s.%s", buffer_text(&text) + 2,
                   faults < MANY_FAULTS ? ""
                                        : " Huge pages also save faults; --source faults shows "
                                          "where these are.");
}

static void print_footnotes(struct printer *printer, const struct advice *advice)
{
    const struct event_heat *heat = advice->heat;
    if (advice->bridged_bytes > advice->chosen.bytes / 10)
        print_item(printer, TONE_DIM, "",
                   "A shared object has one fix, so its range takes in the %s between its busy "
                   "blocks.",
                   format_size(advice->bridged_bytes).text);
    double blocks = (double)advice->pooled_bytes / (double)advice->snapshots->pmd_size;
    if (advice->pooled_bytes > advice->chosen.bytes / 2 &&
        advice->chosen.small_weight / heat->small.weight * heat->small.samples <
            LEAST_PER_BLOCK * blocks)
        print_item(printer, TONE_DIM, "",
                   "There are too few samples to tell single blocks apart, so whole stretches are "
                   "ranked. More samples may narrow them.");
    // Where there is a ceiling, that has said it.
    if (unplaced_percent(heat) >= NOTICEABLE_PERCENT && !advice_time_share(advice, 0).known)
        print_item(printer, TONE_DIM, "",
                   "The ranking leaves out the %.0f%% of the samples that have no address or no "
                   "page size.",
                   unplaced_percent(heat));
}

static bool curve_is_straight(const struct advice *advice)
{
    const struct curve_point *last = &advice->curve.items[advice->curve.count - 1];
    for (const struct curve_point *point = advice->curve.items; point < last; point++)
        if (point->small_weight / last->small_weight >
            (double)point->bytes / (double)last->bytes + 0.1)
            return false;
    return true;
}

static void print_curve(struct printer *printer, const struct advice *advice)
{
    const struct column columns[] = {
        {.name = "budget", .type = CELL_SIZE},
        {.name = "of_resident",
         .title = "OF RESIDENT",
         .type = CELL_PERCENT,
         .flags = COLUMN_HIDE_EMPTY},
        {.name = "adds", .type = CELL_SIZE, .flags = COLUMN_HIDE_EMPTY},
        {.name = "samples",
         .title = "SMALL-PAGE SAMPLES",
         .type = CELL_PERCENT,
         .flags = COLUMN_BAR},
    };
    size_t count = advice->curve.count;
    if (count < 2)
        return;
    print_blank_line(printer);
    if (curve_is_straight(advice)) {
        const struct curve_point *last = &advice->curve.items[count - 1];
        print_item(printer, TONE_PLAIN, "",
                   "No part stands out of the %s that take %.0f%% of the small-page samples, so a "
                   "budget buys in proportion to its size.",
                   format_size(last->bytes).text,
                   percent(last->small_weight, advice->heat->small.weight));
        return;
    }
    // A tail that buys next to nothing says no more than its first point.
    const struct curve_point *points = advice->curve.items;
    double nearly_all = 0.995 * points[count - 1].small_weight;
    while (count > 2 && points[count - 2].small_weight >= nearly_all &&
           points[count - 2].bytes >= advice->chosen.bytes)
        count--;
    // The points around the choice, and the last.
    size_t first = 0;
    while (first + CURVE_ROWS < count &&
           points[first + CURVE_ROWS / 2].bytes < advice->chosen.bytes)
        first++;
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    for (size_t i = first; i < count; i++) {
        const struct curve_point *point = &points[i];
        if (i >= first + CURVE_ROWS - 1 && i + 1 < count)
            continue;
        struct cell *row = table_add_row(&table);
        row[0] = cell_number(point->bytes);
        row[1] = share_of_resident(advice, point->bytes);
        row[2] = cell_optional(point->extra);
        row[3] = cell_percent(point->small_weight, advice->heat->small.weight);
    }
    print_table(printer, &table);
}

static void print_cold(struct printer *printer, const struct advice *advice)
{
    static const struct column columns[] = {
        {.name = "pid", .type = CELL_ID},
        {.name = "mapping", .type = CELL_NAME},
        {.name = "start", .type = CELL_ADDRESS, .flags = COLUMN_MINOR},
        {.name = "huge", .type = CELL_SIZE},
        {.name = "unsampled", .type = CELL_SIZE},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    uint64_t bytes = 0;
    for (size_t i = 0; i < advice->cold.count; i++) {
        const struct cold_mapping *cold = &advice->cold.items[i];
        const struct mapping_snapshot *mapping = cold->subject.mapping;
        AUTO_FREE char *label = subject_label(&cold->subject);
        struct cell cells[ARRAY_SIZE(columns)] = {
            cell_number(cold->subject.pid), cell_text(table_keep(&table, label)),
            cell_number(mapping->start), cell_number(mapping->huge), cell_number(cold->bytes)};
        memcpy(table_add_row(&table), cells, sizeof(cells));
        bytes += cold->bytes;
    }
    print_blank_line(printer);
    print_item(printer, TONE_BOLD, "", "No sample fell on %s of huge pages.",
               format_size(bytes).text);
    print_item(printer, TONE_PLAIN, "",
               "So they cost next to no time in this run. It does not prove them unused: memory "
               "that stays in the cache takes almost no samples, and another load may need them.");
    print_range_table(printer, &table, 0);
    const struct subject *largest = &advice->cold.items[0].subject;
    if (!advice->cold.items[0].has_fix)
        return;
    AUTO_FIX struct fix fix;
    fix_init(&fix, largest, BECAUSE(COLD), 0);
    print_blank_line(printer);
    print_item(printer, TONE_PLAIN, "", "Only if memory is short, to give them up%s:",
               advice->cold.count > 1 ? " in the first mapping" : "");
    print_fix(printer, &fix);
}

void print_advice_findings(struct printer *printer, const struct advice *advice, size_t limit)
{
    print_section(printer, SECTION_DETAIL, "Ranges and their price");
    if (advice->verdict == VERDICT_PROMOTE) {
        print_choice(printer, advice);
        print_runtime_cautions(printer, advice);
        print_ceiling(printer, advice);
    }
    if (advice->verdict == VERDICT_NOTHING_TO_GAIN &&
        unplaced_percent(advice->heat) >= NOTICEABLE_PERCENT)
        print_item(printer, TONE_PLAIN, "",
                   "%.0f%% of the samples are accesses without an address or a page size.",
                   unplaced_percent(advice->heat));
    if (!advice->snapshots->is_of_code &&
        (advice->verdict == VERDICT_PROMOTE || advice->verdict == VERDICT_NOTHING_TO_GAIN))
        print_other_costs(printer, advice);
    if (advice->ranges.count) {
        AUTO_TABLE struct table table = {0};
        range_text_add_columns(&table);
        for (size_t i = 0; i < advice->ranges.count; i++)
            range_text_add_row(&table, advice, &advice->ranges.items[i]);
        print_range_table(printer, &table, limit);
    }
    if (advice->verdict == VERDICT_PROMOTE)
        print_footnotes(printer, advice);
    print_curve(printer, advice);
    print_section(printer, SECTION_DETAIL, "Each fix in full");
    print_range_fixes(printer, advice, NULL);
    print_section(printer, SECTION_DETAIL, "Huge pages without samples");
    if (advice->cold.count)
        print_cold(printer, advice);
}

char *advice_caveat(const struct advice *advice)
{
    if (!advice->ranges.count || advice->snapshots->settings.entries.count)
        return NULL;
    return xstrdup("this file holds no snapshots, so there are no reasons, prices or fixes; "
                   "pagesnoop record takes them");
}
