#include "pagesnoop/output/waste_text.h"

#include "output/fix_text.h"

#include <inttypes.h>

static bool is_notable(const struct advice *advice)
{
    return !advice->snapshots->is_of_code &&
           waste_matters(advice->waste.zeros + advice->waste.coming, advice->waste.resident);
}

// Beside a gain, it must add half as much again to what the program uses.
bool waste_leads(const struct advice *advice)
{
    const struct waste *waste = &advice->waste;
    uint64_t used = waste->resident - min_u64(waste->resident, waste->zeros);
    return is_notable(advice) &&
           (advice->verdict != VERDICT_PROMOTE || waste->zeros + waste->coming >= used / 2);
}

// Whether the zeros that are there deserve a word beside those to come.
static bool is_filled(const struct waste *waste)
{
    return waste->zeros > waste->coming / 10;
}

static void print_amount(struct printer *printer, const struct advice *advice)
{
    const struct waste *waste = &advice->waste;
    struct short_text resident = format_size(max_u64(waste->resident, waste->zeros));
    AUTO_BUFFER struct buffer text = {0};
    if (!is_filled(waste))
        buffer_printf(&text, "khugepaged is set to add %s of zeros to its %s",
                      format_size(waste->coming).text, resident.text);
    else
        buffer_printf(&text, "%s of its %s is zero filling", format_size(waste->zeros).text,
                      resident.text);
    if (is_filled(waste) && waste->coming > waste->zeros / 10)
        buffer_printf(&text, ", and khugepaged is set to add %s", format_size(waste->coming).text);
    AUTO_FREE char *label = subject_label(&waste->worst);
    double share = (double)waste->of_owner / (double)(waste->zeros + waste->coming);
    buffer_printf(&text,
                  share > 0.9   ? " (%s)"
                  : share > 0.5 ? " (mostly %s)"
                                : " (partly %s)",
                  label);
    if (waste->worst.snapshots->processes.count > 1)
        buffer_printf(&text, ", above all in pid %" PRIu64, waste->worst.pid);
    print_labelled(printer, TONE_WARN, "Waste", "%s", buffer_text(&text));
}

static void print_refill(struct printer *printer, const char *label, const struct subject *subject)
{
    const struct snapshot_index *snapshots = subject->snapshots;
    uint64_t pace = khugepaged_pace(snapshots);
    AUTO_FREE char *rate = xasprintf(", up to %s a minute", format_size(pace).text);
    print_labelled(printer, TONE_PLAIN, label,
                   "khugepaged refills freed memory%s (max_ptes_none %" PRIu64 ")",
                   pace ? rate : "", khugepaged_reach(subject) / snapshots->base_page_size);
}

static void print_why(struct printer *printer, const struct subject *subject)
{
    struct short_text size = format_size(subject->snapshots->pmd_size);
    if (!subject_gets_huge_pages(subject))
        print_labelled(printer, TONE_PLAIN, "Why",
                       "it was collapsed, or filled under an earlier setting; it gets no more");
    else if (mapping_has_flag(subject->mapping, "hg"))
        print_labelled(
            printer, TONE_PLAIN, "Why", "%s for huge pages, and one byte in use can hold %s",
            subject_request(subject) ? "a setting of its own asks" : "the program asks", size.text);
    else
        print_labelled(printer, TONE_PLAIN, "Why",
                       "THP is on \"always\", so one byte in use can hold %s", size.text);
    if (khugepaged_reach(subject))
        print_refill(printer, "", subject);
}

static void print_lasting_fix(struct printer *printer, const char *label,
                              const struct subject *subject, bool is_filled)
{
    AUTO_FIX struct fix fix;
    waste_fix_init(&fix, subject, is_filled);
    print_fix_in_brief(printer, label, &fix);
}

static char *command_for(const struct advice *advice, const char *verb)
{
    const char *target = advice->options.target;
    return target ? xasprintf("pagesnoop %s %s", verb, target)
                  : xasprintf("pagesnoop %s -p %" PRIu64, verb, advice->waste.worst.pid);
}

void print_waste(struct printer *printer, const struct advice *advice)
{
    const struct waste *waste = &advice->waste;
    const struct subject *subject = &waste->worst;
    const char *obstacle = subject_demote_obstacle(subject);
    bool has_now = is_filled(waste) && !subject->has_exited;
    print_amount(printer, advice);
    print_why(printer, subject);
    AUTO_FREE char *demote = command_for(advice, "demote");
    AUTO_FREE char *lead = obstacle
                               ? xasprintf("for %s of it%s:", format_size(waste->returnable).text,
                                           geteuid() ? ", as root" : "")
                               : xstrdup(geteuid() ? "as root:" : "");
    if (has_now && obstacle && !waste_matters(waste->returnable, waste->resident))
        print_labelled_line(printer, &(struct labelled){"Fix", "now", .text = obstacle});
    else if (has_now)
        print_labelled_line(printer, &(struct labelled){"Fix", "now", lead, .command = demote});
    print_lasting_fix(printer, has_now ? "" : "Fix", subject, is_filled(waste));
    print_labelled(printer, TONE_PLAIN, "Cost", "%s",
                   advice->verdict == VERDICT_PROMOTE
                       ? "speed, perhaps: hot memory is on base pages already (-v)"
                       : "memory that loses its huge pages may be slower");
    if (is_filled(waste))
        print_labelled(printer, TONE_PLAIN, "Worth",
                       "up to %s, less any zeros that the program writes itself",
                       format_size(waste->zeros + waste->coming).text);
}

void print_waste_aside(struct printer *printer, const struct advice *advice)
{
    if (is_notable(advice))
        print_amount(printer, advice);
}

static bool were_written(struct demoted_range done)
{
    return done.cleared > done.zeros / 2 || subject_wrote_its_zeros(&done.subject);
}

static void print_returned(struct printer *printer, const struct demotion *demotion,
                           struct demoted_range done)
{
    AUTO_FREE char *label = subject_label(&done.subject);
    if (demotion->dry_run)
        print_labelled(printer, TONE_BOLD, "Result",
                       "%s of its %s would come back; nothing was changed",
                       format_size(done.returned).text, format_size(demotion->resident).text);
    else
        print_labelled(printer, TONE_GOOD, "Result", "%s came back: it had %s, and now has %s",
                       format_size(done.returned).text, format_size(demotion->resident).text,
                       format_size(demotion->resident_after.value).text);
    print_labelled(printer, TONE_PLAIN, "Split", "%s of huge pages (largest part: %s)",
                   format_size(done.end).text, label);
    if (done.returned < done.zeros / 10 * 9)
        print_labelled(printer, TONE_WARN, "", "another %s came back, and is in use again",
                       format_size(done.zeros - done.returned).text);
    if (were_written(done))
        print_labelled(printer, TONE_WARN, "",
                       "the program wrote most of these zeros itself, so no setting prevents them; "
                       "it gets base pages when it uses them");
}

// The meanings of outcomes speak of collapses.
static const char *why_left(enum outcome outcome)
{
    return outcome == OUTCOME_SHARED         ? "a child or a parent shares it"
           : outcome == OUTCOME_UNSPLITTABLE ? "it is locked in memory"
           : outcome == OUTCOME_GONE         ? "the process or the mapping went away"
                                             : outcome_infos[outcome].meaning;
}

static void print_left(struct printer *printer, const struct demotion *demotion)
{
    const char *label = "Left";
    uint64_t rest = demotion->zero_bytes.value;
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        struct demoted_range sum = demotion_sum(demotion, outcome);
        rest -= min_u64(rest, sum.zeros ?: sum.end);
        if (!sum.end || outcome == demotion_aim(demotion))
            continue;
        print_labelled(printer, TONE_WARN, label, "%s of huge pages: %s", format_size(sum.end).text,
                       why_left(outcome));
        label = "";
    }
    if (rest >= MIB && rest > demotion->zero_bytes.value / 10)
        print_labelled(printer, TONE_PLAIN, label,
                       "%s of zeros in huge pages that are mostly data, or shared memory",
                       format_size(rest).text);
}

void print_demotion(struct printer *printer, const struct demotion *demotion, const char *title,
                    const char *target)
{
    struct demoted_range done = demotion_sum(demotion, demotion_aim(demotion));
    print_item(printer, TONE_BOLD, "", "%s", title);
    if (done.end)
        print_returned(printer, demotion, done);
    else
        print_labelled(printer, TONE_BOLD, "Result", "nothing to give back%s",
                       demotion->ranges.count ? "" : ": no private huge page is mostly zeros");
    print_left(printer, demotion);
    if (!done.end)
        return;
    if (demotion->dry_run) {
        print_labelled_command(printer, "Next", geteuid() ? "as root:" : "", "pagesnoop demote %s",
                               target);
        return;
    }
    // A setting is worth changing only for much.
    if (!waste_matters(done.zeros, demotion->resident))
        return;
    if (done.cleared < done.zeros &&
        khugepaged_reach(&done.subject) > done.subject.snapshots->pmd_size / 2)
        print_refill(printer, "But", &done.subject);
    else
        print_labelled(printer, TONE_PLAIN, "Lasts", "khugepaged will leave these blocks alone");
    if (!were_written(done))
        print_lasting_fix(printer, "Fix", &done.subject, true);
}
