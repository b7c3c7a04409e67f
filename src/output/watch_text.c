#include "pagesnoop/output/watch_text.h"

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/base/clock.h"

#include <inttypes.h>

// Changes that fared alike, under the name of the largest.
struct line {
    const struct watch_change *largest;
    uint64_t bytes;
    int64_t extra;
    double percent;
    bool is_mixed;
};

static uint64_t size_of(const struct watch_change *change)
{
    return change->end - change->start;
}

static void append_collapse(struct buffer *text, const struct line *line, bool dry_run)
{
    buffer_printf(text, "%s %s of %s%s, with %s of the accesses",
                  dry_run ? "would promote" : "promoted", format_size(line->bytes).text,
                  line->largest->label, line->is_mixed ? " and more" : "",
                  format_percent(line->percent).text);
    if (line->extra)
        buffer_printf(text, "; %s more memory", format_size((uint64_t)line->extra).text);
}

static void append_split(struct buffer *text, const struct line *line, bool dry_run)
{
    enum outcome outcome = line->largest->outcome;
    struct short_text size = format_size(line->bytes);
    if (outcome == OUTCOME_GONE)
        buffer_printf(text, "lost %s, which the target freed or split", size.text);
    else
        buffer_printf(text, "%s %s %s", dry_run ? "would split" : "split", size.text,
                      outcome == OUTCOME_PRESSURE ? "as memory is short" : "that went cold");
    if (line->extra && outcome != OUTCOME_GONE)
        buffer_printf(text, "; %s less memory", format_size((uint64_t)-line->extra).text);
}

// Only the first block that meets an obstacle is reported, so there is no size to give.
static void append_obstacle(struct buffer *text, const struct line *line)
{
    static const char *const waits[OUTCOME_COUNT] = {
        [OUTCOME_SHARED] = "waiting while a fork shares the memory",
        [OUTCOME_PRESSURE] = "backing off, as memory is short",
        [OUTCOME_NO_HUGE_PAGE] = "backing off, as the kernel has no huge page free"};
    const struct watch_change *change = line->largest;
    if (waits[change->outcome])
        buffer_printf(text, "%s", waits[change->outcome]);
    else if (change->outcome == OUTCOME_SKIPPED)
        buffer_printf(text, "cannot promote %s, with %s of the accesses: %s", change->label,
                      format_percent(line->percent).text, change->why);
    else
        buffer_printf(text, "leaving a part of %s: %s", change->label,
                      outcome_infos[change->outcome].meaning);
}

static void print_line(struct printer *printer, const struct watch_report *report,
                       const struct line *line, bool with_range)
{
    const struct watch_change *change = line->largest;
    AUTO_BUFFER struct buffer text = {0};
    enum tone tone = TONE_PLAIN;
    if (change->is_split || change->outcome == OUTCOME_GONE) {
        append_split(&text, line, report->dry_run);
    } else if (outcome_is_change(change->outcome) || change->outcome == OUTCOME_DRY_RUN) {
        append_collapse(&text, line, report->dry_run);
    } else {
        append_obstacle(&text, line);
        tone = TONE_WARN;
    }
    if (with_range)
        buffer_printf(&text, " (pid %" PRIu64 ", 0x%" PRIx64 "-0x%" PRIx64 ")", change->pid,
                      change->start, change->end);
    if (change->cure)
        buffer_printf(&text, "; " COLLAPSE_CURE_LEAD " %s", change->cure);
    else if (change->outcome == OUTCOME_SKIPPED)
        buffer_printf(&text, "; for its fix: pagesnoop advise -p %" PRIu64, change->pid);
    // Not wrapped, since it goes to a log.
    print_paragraph(printer, tone, "%.1f s: %s", (double)report->time / SECOND, buffer_text(&text));
}

static void print_summary(struct printer *printer, const struct watch_report *report)
{
    struct short_text time = format_duration(report->time);
    if (report->promoted) {
        AUTO_FREE char *split =
            report->split ? xasprintf(" and %s split", format_size(report->split).text) : NULL;
        print_labelled(
            printer, TONE_BOLD, "Done", "%s %s%s in %s; %s", format_size(report->promoted).text,
            report->dry_run ? "would have been promoted" : "promoted", split ?: "", time.text,
            report->dry_run ? "nothing was changed" : "the pages stay as they are");
    } else {
        print_labelled(printer, TONE_BOLD, "Done", "nothing promoted in %s%s", time.text,
                       report->verdict == VERDICT_NOTHING_TO_GAIN ? ": there was nothing to gain"
                       : report->verdict == VERDICT_TOO_FEW       ? ": too few samples to rank"
                       : !verdict_is_ranked(report->verdict) ? ": too few accesses could be placed"
                                                             : "");
        return;
    }
    if (report->huge_now.known && !report->dry_run)
        print_labelled(printer, TONE_PLAIN, "Huge", "%.0f%% of the accesses, from %.0f%%",
                       report->huge_now.real, report->huge_before.real);
    print_labelled(printer, TONE_PLAIN, "Cost", "%s more memory for the %s held at the end",
                   report->added ? format_size(report->added).text : "no",
                   format_size(report->held).text);
}

static bool fared_alike(const struct watch_change *a, const struct watch_change *b)
{
    return a->is_split == b->is_split && a->outcome == b->outcome && a->why == b->why;
}

void print_watch_report(struct printer *printer, const struct watch_report *report,
                        bool with_ranges)
{
    struct line line = {0};
    VECTOR_FOR_EACH(change, &report->changes) {
        if (line.largest && (with_ranges || !fared_alike(line.largest, change))) {
            print_line(printer, report, &line, with_ranges);
            line = (struct line){0};
        }
        line.is_mixed |= line.largest && line.largest->label != change->label;
        if (!line.largest || size_of(change) > size_of(line.largest))
            line.largest = change;
        line.bytes += size_of(change);
        line.extra += change->extra;
        line.percent += change->percent.real;
    }
    if (line.largest)
        print_line(printer, report, &line, with_ranges);
    if (report->is_last)
        print_summary(printer, report);
}
