#include "pagesnoop/query/evidence.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/clock.h"

#include <math.h>

// Chance passes this many standard errors on one side once in forty times.
#define ERRORS 1.96
// The scheduler tells user from system time by ticks, at worst this far apart.
#define TICK (10 * MILLISECOND)
// Timers run late in a virtual machine, and a part of each interrupt is counted as user time.
#define TIMER_SLACK 0.05
// While a stream lasts, its totals are ahead of its samples by up to this.
#define TOTALS_LEAD (250 * MILLISECOND)

void evidence_add(struct evidence *sum, const struct evidence *more)
{
    sum->samples += more->samples;
    sum->known += more->known;
    sum->unsized += more->unsized;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sum->unplaced[cause] += more->unplaced[cause];
    sum->unsampled += more->unsampled;
    sum->burst_noise = fmax(sum->burst_noise, more->burst_noise);
}

struct optional evidence_unsampled_time(const struct catalog *catalog, uint64_t sampled_time)
{
    const struct totals *totals = &catalog->totals;
    const struct event *event = catalog_event(catalog, 1);
    if (!event || event->meaning != MEANING_CPU_TIME || !totals->user_time.known)
        return (struct optional){0};
    double user = (double)totals->user_time.value, system = (double)totals->system_time.value;
    // A thread's timers, one for each CPU that it ran on, end within a period.
    uint64_t period = event->frequency ? SECOND / event->frequency : event->period;
    double error = 2 * (double)(TICK + period) + TIMER_SLACK * user +
                   (user > 0 ? 3 * sqrt(TICK * user * system / (user + system)) : 0);
    double lead = catalog->complete ? 0 : user * TOTALS_LEAD / (double)max_u64(totals->time, 1);
    // Bursts slow the target while they last, so their weights need not add up to its time. They
    // tell themselves what they miss.
    double missing = user * (1 - duty_share_off(&catalog->duty, catalog->duration)) - lead -
                     (double)sampled_time;
    double ratio = duty_unsampled_ratio(&catalog->duty, catalog->duration);
    double in_bursts = ratio > TIMER_SLACK ? user * ratio / (1 + ratio) : 0;
    return optional_of(saturate_u64(fmax(missing > error ? missing : 0, in_bursts)));
}

double evidence_unsampled_ratio(const struct catalog *catalog, uint64_t samples,
                                uint64_t sampled_time)
{
    const struct totals *totals = &catalog->totals;
    // Lost timer samples are part of the unsampled time, where that is known.
    double lost =
        (double)(totals->lost_samples.known ? totals->lost_samples.value + catalog->dropped
                                            : catalog->lost) /
        (double)max_u64(samples, 1);
    double missing = (double)evidence_unsampled_time(catalog, sampled_time).value /
                     (double)max_u64(sampled_time, 1);
    missing = fmax(missing, duty_unsampled_ratio(&catalog->duty, catalog->duration));
    double stopped = totals->sampling_enabled.value > totals->sampling_running.value
                         ? (double)totals->sampling_enabled.value /
                                   (double)max_u64(totals->sampling_running.value, 1) -
                               1
                         : 0;
    double brief =
        (double)totals->unsampled_events.value / (double)max_u64(totals->sampled_events.value, 1);
    return fmax(missing, (1 + lost) * (1 + stopped) * (1 + brief) - 1);
}

double evidence_unplaced(const struct evidence *evidence)
{
    double unplaced = evidence->unsampled;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        unplaced += evidence->unplaced[cause];
    return unplaced;
}

static double total_of(const struct evidence *evidence)
{
    return evidence->known + evidence->unsized + evidence_unplaced(evidence);
}

struct cell evidence_coverage(const struct evidence *evidence)
{
    return cell_percent(evidence->known, total_of(evidence));
}

// One end of Wilson's interval.
static double with_noise(double share, double samples, double errors)
{
    double spread = errors * errors / samples;
    double bound =
        (share + spread / 2 + errors * sqrt((share * (1 - share) + spread / 4) / samples)) /
        (1 + spread);
    return fmin(fmax(bound, 0), 1);
}

struct bounds evidence_bounds(const struct evidence *evidence, double part, double rest,
                              double unknown)
{
    double whole = part + rest + unknown, sampled = total_of(evidence) - evidence->unsampled;
    double samples = sampled > 0 ? evidence->samples * fmin(whole / sampled, 1) : 0;
    if (whole <= 0 || samples <= 0)
        return (struct bounds){0, 1};
    samples = 1 / (1 / samples + evidence->burst_noise);
    return (struct bounds){part > 0 ? with_noise(part / whole, samples, -ERRORS) : 0,
                           with_noise(fmin((part + unknown) / whole, 1), samples, ERRORS)};
}

const char *cause_explanation(enum cause cause)
{
    static const char *const explanations[CAUSE_COUNT] = {
        [CAUSE_MAPPING_ONLY] = "only the mapping is known, as for a gather or an overwritten index",
        [CAUSE_CLOBBERED] = "the instruction overwrote its address",
        [CAUSE_SEGMENT] = "the data is thread-local, and the thread's base is not known",
        [CAUSE_UNDECODABLE] = "it is not certain which instruction ran, or where it went",
        [CAUSE_UNREPORTED] = "the CPU gave none",
    };
    return explanations[cause];
}

static const char *why_unsampled(const struct catalog *catalog)
{
    const struct totals *totals = &catalog->totals;
    if (totals->sampling_enabled.value > totals->sampling_running.value)
        return "another profiler held the CPU's sampling hardware. Record when it has ended, or "
               "with --source timer";
    if (totals->was_cut_off)
        return "the kernel stops sampling when a set-uid program starts. Attach to it with -p, as "
               "root";
    if (totals->unsampled_events.known)
        return "threads or programs lived for less than one period. Record with --cgroup, or at a "
               "higher rate (-F)";
    if (catalog->dropped > catalog->lost / 2)
        return "the CPU dropped samples that two events took at once. Record one event at a time";
    if (catalog->lost)
        return "records were lost. Record with larger rings (-m)";
    if (catalog->throttled)
        return "the kernel throttled sampling. Record at a lower rate (-F)";
    if (catalog->duty.bursts)
        return "threads ran too briefly in each burst. Record with --cgroup";
    return "threads or programs lived for less than one period, or the timer was late. Record with "
           "--cgroup, or without -F and -c";
}

static const char *why_unsized(const struct evidence *evidence, const struct header *header)
{
    if (header->producer && starts_with(header->producer, "perf"))
        return evidence->known > 0  ? "perf found no page there"
               : header->is_of_code ? "perf was not asked for it. Record with --code-page-size"
                                    : "perf was not asked for it. Record with --data-page-size";
    if (header->lacks_page_scan)
        return "a kernel before Linux 6.7 cannot show it in a partly huge mapping, or the memory "
               "changed just after use. Run 'pagesnoop maps' for how much is huge";
    return "the memory changed just after use (see maps)";
}

// The largest part is always named, and others if they are at least `ratio` of it.
static char *explain(const struct evidence *evidence, const struct catalog *catalog, double ratio)
{
    enum cause commonest = CAUSE_MAPPING_ONLY;
    for (enum cause cause = commonest; cause < CAUSE_COUNT; cause++)
        commonest = evidence->unplaced[cause] > evidence->unplaced[commonest] ? cause : commonest;
    double total = total_of(evidence), unplaced = evidence_unplaced(evidence) - evidence->unsampled;
    double least =
        fmax(fmax(fmax(unplaced, evidence->unsized), evidence->unsampled) * ratio, total / 200);
    struct buffer text = {0};
    if (total <= 0)
        return NULL;
    const struct event *event = catalog_event(catalog, 1);
    const char *of_what = event && !event->meaning ? " of the samples" : " of the accesses";
    // With no sampled access to weigh it against, any unsampled time would read as 100%.
    if (evidence->unsampled >= total)
        buffer_printf(&text, " No access was sampled, and some of the time took no sample: %s.",
                      why_unsampled(catalog));
    else if (evidence->unsampled >= least)
        buffer_printf(&text, " Up to %.0f%%%s went unsampled: %s.",
                      100 * evidence->unsampled / total, of_what, why_unsampled(catalog));
    if (unplaced >= least)
        buffer_printf(&text, " %.0f%%%s have no address, mostly because %s (report --unaddressed).",
                      100 * unplaced / total, text.size ? "" : of_what,
                      cause_explanation(commonest));
    if (evidence->unsized >= least)
        buffer_printf(&text, " %.0f%%%s have no page size: %s.", 100 * evidence->unsized / total,
                      text.size ? "" : of_what, why_unsized(evidence, catalog->header));
    char *sentences = text.size ? xstrdup(buffer_text(&text) + 1) : NULL;
    buffer_deinit(&text);
    return sentences;
}

char *evidence_explain(const struct evidence *evidence, const struct catalog *catalog)
{
    return explain(evidence, catalog, 0.25);
}

char *evidence_explain_most(const struct evidence *evidence, const struct catalog *catalog)
{
    return explain(evidence, catalog, 1);
}
