#include "pagesnoop/output/report_header.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/latency.h"
#include "pagesnoop/output/printer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct event *main_event(const struct catalog *catalog)
{
    static const struct event none = {.name = "", .period_unit = ""};
    const struct event *event = catalog_event(catalog, 1);
    return event ? event : &none;
}

static void append_rate(struct buffer *out, const struct event *event)
{
    if (event->frequency)
        buffer_printf(out, " at %s Hz", format_count(event->frequency).text);
    else if (event->period && event->meaning == MEANING_CPU_TIME)
        buffer_printf(out, " at %s Hz",
                      format_count((SECOND + event->period / 2) / event->period).text);
    else if (event->period == 1)
        buffer_printf(out, " (every one)");
    else if (event->period)
        buffer_printf(out, " every %s %s", format_count(event->period).text,
                      event->meaning == MEANING_FAULT || !*event->period_unit ? "events"
                                                                              : event->period_unit);
}

struct short_text report_duty(const struct summary *summary)
{
    struct short_text duty;
    (void)snprintf(duty.text, sizeof(duty.text), "in bursts, %.1f%% of the time",
                   100 * (1 - summary->share_off));
    return duty;
}

char *report_title(const struct catalog *catalog, const struct summary *summary)
{
    const struct header *header = catalog->header;
    const struct event *event = main_event(catalog);
    struct buffer text = {0};
    if (!header->base_page_size)
        return xstrdup("a recording without a header");
    if (header->is_of_code)
        buffer_printf(&text, *header->target ? "The code of " : "Code, ");
    if (*header->target)
        buffer_printf(&text, "%s, ", header->target);
    buffer_printf(&text, "%s, %s", format_duration(summary->duration).text,
                  strcmp(header->source, "perf") != 0 || !*event->name ? header->source
                                                                       : event->name);
    if (summary->share_off > 0)
        buffer_printf(&text, " %s", report_duty(summary).text);
    else
        append_rate(&text, event);
    if (event->kernel)
        buffer_printf(&text, ", kernel mode included");
    return buffer_text(&text);
}

static void append_accesses(struct buffer *out, const struct event *event)
{
    static const char *const nouns[OP_COUNT] = {"loads and stores", "loads", "stores"};
    buffer_printf(out, "the sampled %s", nouns[event->op]);
    if (event->tlb_misses_only)
        buffer_printf(out, " that missed the TLB");
    if (event->min_latency)
        buffer_printf(out, " of at least %" PRIu64 " cycles", event->min_latency);
}

static void append_meaning(struct buffer *out, const struct event *event)
{
    if (event->meaning == MEANING_CPU_TIME)
        buffer_printf(out, "the CPU time spent on memory accesses");
    else if (event->meaning == MEANING_FAULT)
        buffer_printf(out, "page faults, which are mostly first touches, not of accesses");
    else if (event->meaning == MEANING_ACCESS)
        append_accesses(out, event);
    else
        buffer_printf(out, "the sampled %s%sevents", event->name, *event->name ? " " : "");
}

char *report_meaning(const struct catalog *catalog)
{
    const struct event *second = catalog_event(catalog, 2);
    if (catalog->header->is_of_stalls)
        return xstrdup("shares are of the time that threads stood still in page faults");
    if (catalog->header->is_of_code && !second)
        return xasprintf("shares are of %s, by where the code lies",
                         main_event(catalog)->meaning == MEANING_CPU_TIME
                             ? "the CPU time in user mode"
                             : "the samples in user mode");
    if (catalog->last_id[FACT_EVENT] > 2)
        return xstrdup("shares are of each event's own samples, so each event adds up to 100%");
    AUTO_BUFFER struct buffer meaning = {0};
    AUTO_BUFFER struct buffer other = {0};
    append_meaning(&meaning, main_event(catalog));
    if (second)
        append_meaning(&other, second);
    bool differ = second && strcmp(buffer_text(&meaning), buffer_text(&other)) != 0;
    return xasprintf("shares are of %s%s%s%s", buffer_text(&meaning), differ ? ", or of " : "",
                     differ ? buffer_text(&other) : "",
                     second ? ": each event adds up to 100%" : "");
}

char *report_counts(const struct summary *summary)
{
    if (summary->is_of_stalls)
        return xasprintf("%s fault%s took %s; %s records lost", format_count(summary->samples).text,
                         plural(summary->samples), format_latency(summary->stall_time).text,
                         format_count(summary->lost).text);
    struct buffer text = {0};
    buffer_printf(&text, "%s sample%s: %s with an address", format_count(summary->samples).text,
                  plural(summary->samples), format_count(summary->addressed).text);
    uint64_t cpu_time = totals_cpu_time(&summary->totals);
    // A cut-off file's totals are older than its last samples.
    // Bursts slow the target while they last, so their weights are no exact measure of its time.
    if (summary->addressed_time && cpu_time && summary->share_off < 0.05 &&
        summary->totals.time * 1.02 >= summary->duration)
        buffer_printf(&text, " (%.0f%% of all CPU time)",
                      100 * (double)min_u64(summary->addressed_time, cpu_time) / (double)cpu_time);
    buffer_printf(&text, ", %s without, %s lost",
                  format_count(summary->samples - summary->addressed).text,
                  format_count(summary->lost).text);
    if (summary->throttled)
        buffer_printf(&text, ", throttled %s time%s", format_count(summary->throttled).text,
                      plural(summary->throttled));
    return buffer_text(&text);
}

char *report_causes(const struct summary *summary)
{
    static const char *const phrases[CAUSE_COUNT] = {
        [CAUSE_NO_ACCESS] = "no memory access",     [CAUSE_MAPPING_ONLY] = "only the mapping known",
        [CAUSE_CLOBBERED] = "register overwritten", [CAUSE_SEGMENT] = "thread-local",
        [CAUSE_UNDECODABLE] = "undecodable",        [CAUSE_UNREPORTED] = "none given by the CPU"};
    struct buffer text = {0};
    for (int cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        if (summary->unaddressed[cause])
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "without an address: ",
                          format_count(summary->unaddressed[cause]).text, phrases[cause]);
    return text.size ? buffer_text(&text) : NULL;
}

// Below this coverage a share is given with its bounds.
#define GOOD_COVERAGE 95
// So is one from under about 400 equal bursts, which leave an even share open by 5 points.
#define MOST_QUIET_NOISE (1.0 / 400)

bool report_coverage_is_good(const struct summary *summary)
{
    struct cell coverage = evidence_coverage(&summary->evidence);
    return !coverage.known || coverage.real >= GOOD_COVERAGE;
}

char *report_doubt(const struct catalog *catalog, const struct summary *summary)
{
    struct bounds bounds = summary_huge_bounds(summary, &summary->all);
    struct cell coverage = evidence_coverage(&summary->evidence);
    bool is_covered = report_coverage_is_good(summary);
    // The samples of one burst are alike, so many of them can still say little. Only the larger
    // cause of the doubt is named.
    if (summary->evidence.burst_noise > MOST_QUIET_NOISE &&
        (is_covered || 100 - coverage.real < 100 * (bounds.high - bounds.low) / 2))
        return xasprintf(
            "From so few bursts, the share may be %.0f%% to %.0f%%. Record for longer.",
            floor(100 * bounds.low), ceil(100 * bounds.high));
    if (is_covered)
        return NULL;
    AUTO_FREE char *why = evidence_explain(&summary->evidence, catalog);
    return xasprintf("Coverage is %s, so the share may be %.0f%% to %.0f%%. %s",
                     format_percent(coverage.real).text, floor(100 * bounds.low),
                     ceil(100 * bounds.high), why ? why : "");
}

char *report_headline(const struct catalog *catalog, const struct summary *summary)
{
    struct cell all = huge_share_percent(&summary->all);
    struct cell large = huge_share_percent(&summary->large);
    AUTO_FREE char *doubt = report_doubt(catalog, summary);
    if (summary_share_is_open(summary))
        return xasprintf("How much went to huge pages cannot be told. %s", doubt);
    if (!all.known)
        return NULL;
    struct buffer text = {0};
    buffer_printf(&text, "%s ", format_percent(all.real).text);
    if (catalog->last_id[FACT_EVENT] > 1)
        buffer_printf(&text, "of %s ", catalog_event(catalog, summary->huge_event)->name);
    buffer_printf(&text, "went to huge pages");
    if (large.known && fabs(large.real - all.real) < 1)
        buffer_printf(&text, ".");
    else if (large.known)
        buffer_printf(&text, "; %s within mappings large enough to use them.",
                      format_percent(large.real).text);
    else if (summary->large.unknown > 0)
        buffer_printf(&text, "; within mappings large enough to use them, no size is known.");
    else
        buffer_printf(&text, "; no sample is known to be in a mapping large enough to use them.");
    struct cell unknown = cell_percent(summary->all.unknown, summary->all.huge + summary->all.base +
                                                                 summary->all.unknown);
    if (doubt)
        buffer_printf(&text, " %s", doubt);
    else if (unknown.real >= 1)
        buffer_printf(&text, " That leaves out the %s whose page size is unknown.",
                      format_percent(unknown.real).text);
    return buffer_text(&text);
}

static char *explain_no_samples(const struct catalog *catalog, const struct summary *summary)
{
    const struct totals *totals = &summary->totals;
    uint64_t cpu_time = totals_cpu_time(totals);
    bool counted = totals->cpu_time.known || totals->user_time.known;
    if (summary->share_off > 0.5 && !totals_show_sleep(totals))
        return xstrdup(
            summary->bursts
                ? "The bursts found the target asleep or in the kernel. Sample for longer."
                : "No burst of sampling fell in this time. Take a longer one.");
    if (!summary->complete && !counted)
        return xstrdup("The recording was cut off before its first sample.");
    if (summary->lost > catalog->dropped)
        return xstrdup("Every sample was lost. Record again with larger rings (-m).");
    if (totals->was_cut_off)
        return xstrdup("The target ran, but the kernel stops sampling when a set-uid program "
                       "starts. Attach to it with -p, as root.");
    if (totals->sampling_running.value < totals->sampling_enabled.value / 2)
        return xstrdup("The target ran, but another profiler held the CPU's sampling hardware. "
                       "Record when it has ended, or with --source timer.");
    if (summary->is_of_stalls)
        return xstrdup("The target took no page fault in this time.");
    if (totals_show_sleep(&summary->totals))
        return xasprintf("The target slept: it used %s of CPU time in %s, so there was nothing to "
                         "sample. Record while it is under load.",
                         format_duration(cpu_time).text, format_duration(summary->duration).text);
    if (main_event(catalog)->meaning == MEANING_FAULT)
        return xstrdup("No page fault was sampled. Memory that is already resident takes none: "
                       "record from the program's start, or use another --source.");
    if (totals->system_time.value > 4 * totals->user_time.value && cpu_time > 50 * MILLISECOND)
        return xstrdup("The target spent its time in the kernel, which was not sampled.");
    if (counted && cpu_time < 50 * MILLISECOND)
        return xasprintf("The target ran too briefly to be sampled: it used %s of CPU time. Record "
                         "for longer, or at a higher rate (-F).",
                         format_duration(cpu_time).text);
    if (counted)
        return xasprintf("Nothing was sampled in %s of CPU time. Record for longer, or at a higher "
                         "rate (-F).",
                         format_duration(cpu_time).text);
    return xstrdup("Nothing was sampled. The target may have slept throughout.");
}

char *report_why_empty(const struct catalog *catalog, const struct summary *summary)
{
    if (summary->selected)
        return NULL;
    if (!summary->samples)
        return explain_no_samples(catalog, summary);
    if (summary->addressed || summary->unaddressed[CAUSE_MAPPING_ONLY])
        return xstrdup("No sample passes the filters.");
    if (totals_show_sleep(&summary->totals))
        return xstrdup("The target slept nearly throughout, and none of its few samples has an "
                       "address. Record while it is under load.");
    return xstrdup("No sample has a data address, so there are no rows.");
}

static char *explain_losses(const struct catalog *catalog)
{
    struct buffer text = {0};
    uint64_t overflowed = catalog->lost - min_u64(catalog->dropped, catalog->lost);
    if (overflowed)
        buffer_printf(&text,
                      "%s records were lost because a ring overflowed, so shares may be skewed; "
                      "record with larger rings (-m)%s",
                      format_count(overflowed).text,
                      catalog->header->is_of_stalls ? "" : " or at a lower rate");
    if (catalog->dropped)
        buffer_printf(&text,
                      "%s CPU dropped %s sample%s that two events took at once; to avoid that, "
                      "record one event at a time",
                      overflowed ? ". The" : "the", format_count(catalog->dropped).text,
                      plural(catalog->dropped));
    return buffer_text(&text);
}

char *report_warning(const struct catalog *catalog, size_t index)
{
    if (catalog->lost && !index--)
        return explain_losses(catalog);
    if (catalog->throttled && !index--)
        return xasprintf("the kernel throttled sampling %s time%s; record at a lower rate",
                         format_count(catalog->throttled).text, plural(catalog->throttled));
    return index < catalog->warnings.count ? xstrdup(catalog->warnings.items[index]->text) : NULL;
}
