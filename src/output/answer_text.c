#include "pagesnoop/output/answer_text.h"

#include "output/fix_text.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/waste_text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    NARROW_TERMINAL = 80,
    MOST_OWNERS = 3,
    LEAST_OTHER_PERCENT = 10,
    NEARLY_ALL_PERCENT = 90
};

// What gives way, in this order, where the lines are too many.
enum brevity {
    WITH_ALL,
    WITHOUT_ASIDES,
    WITHOUT_LASTING_FIX
};

struct answer {
    const struct advice *advice;
    const struct remarks *remarks;
    hot_memory_list memories;
    const struct hot_memory *hottest;
    char *promote, *watch; // the commands, or NULL where they are no fix
    enum brevity brevity;
};

static bool is_ranked(const struct answer *answer)
{
    return answer->advice->verdict == VERDICT_PROMOTE;
}

static bool shares_the_fix(const struct answer *answer, const struct hot_memory *memory)
{
    return fix_brief_hash(&memory->fix) == fix_brief_hash(&answer->hottest->fix);
}

static double reached_percent(const struct hot_memory *memory)
{
    return 100 * (memory->weight > 0 ? memory->reached_weight / memory->weight
                                     : (double)memory->reached_bytes / (double)memory->bytes);
}

// A setting cannot keep to the ranges, as a collapse does.
static uint64_t setting_holes(const struct answer *answer)
{
    uint64_t holes = 0;
    VECTOR_FOR_EACH(memory, &answer->memories)
        holes += shares_the_fix(answer, memory) ? memory->mapping_holes : 0;
    return holes;
}

static bool needs_watcher(const struct answer *answer)
{
    const struct advice *advice = answer->advice;
    const struct hot_memory *hottest = answer->hottest;
    if (advice->snapshots->is_of_code || hottest->first_reached->reasons & BECAUSE(FILE_BACKED))
        return false;
    // It takes some seconds to find the hot memory of each process.
    if (hottest->first_reached->sampled->subject.has_exited &&
        (hottest->is_spread || advice->catalog->duration < 10 * SECOND))
        return false;
    return !hottest->fix.is_setting ||
           setting_holes(answer) > advice->chosen.extra.value + advice->resident / 4;
}

static void answer_init(struct answer *answer, const struct advice *advice,
                        const struct remarks *remarks)
{
    *answer = (struct answer){advice, remarks, .memories = hot_memory_find(advice)};
    const struct hot_memory *hottest = answer->hottest = answer->memories.items;
    if (!(reached_percent(hottest) >= LEAST_OTHER_PERCENT) || hottest->fix.caution)
        return;
    const struct subject *subject = &hottest->first_reached->sampled->subject;
    if (!subject->has_exited)
        answer->promote = advice_command(advice, "promote");
    if (needs_watcher(answer))
        answer->watch = watcher_command(advice, subject);
}

static void answer_deinit(struct answer *answer)
{
    hot_memory_deinit(&answer->memories);
    free(answer->promote);
    free(answer->watch);
}

static void append_whereabouts(struct buffer *text, const struct advice *advice,
                               const struct hot_memory *memory)
{
    const struct sampled_mapping *sampled = memory->first->sampled;
    const struct process *process = catalog_process(advice->catalog, sampled->mapping->process);
    AUTO_FREE char *mention = xasprintf("(pid %" PRIu64 ")", sampled->subject.pid);
    buffer_printf(text, "%s", memory->label);
    if (memory->is_spread)
        buffer_printf(text, " of several processes");
    else if (process && *process->name && !sampled->mapping->shared &&
             !strstr(advice->catalog->header->target, mention) &&
             !strstr(memory->label, process->name))
        buffer_printf(text, " of %s %s", process->name, mention);
    buffer_printf(text, ", %s on %s pages", format_size(memory->bytes).text,
                  format_size(advice->snapshots->base_page_size).text);
}

static void append_meaning(struct buffer *text, const struct advice *advice)
{
    const struct event *event = catalog_event(advice->catalog, advice->heat->event);
    bool is_of_code = advice->snapshots->is_of_code;
    buffer_printf(text, " of the %s",
                  event->meaning != MEANING_CPU_TIME ? is_of_code ? "samples" : "sampled accesses"
                  : is_of_code                       ? "user time"
                                                     : "access time");
}

// Where much could not be placed, that may lie anywhere, so the share is only a floor.
static void append_share(struct buffer *text, const struct advice *advice, double share)
{
    struct cell coverage = evidence_coverage(&advice->heat->evidence);
    if (coverage.known && coverage.real < NEARLY_ALL_PERCENT)
        buffer_printf(text, ": at least %.0f%%", floor(share * coverage.real / 100));
    else
        buffer_printf(text, ": %.0f%%", share);
}

static void print_hot(struct printer *printer, const struct answer *answer)
{
    const struct advice *advice = answer->advice;
    bool has_room = answer->brevity == WITH_ALL;
    for (size_t i = 0; i < min_u64(answer->memories.count, has_room ? MOST_OWNERS : 1); i++) {
        const struct hot_memory *memory = &answer->memories.items[i];
        double share = cell_percent(memory->weight, advice->heat->located.weight).real;
        if (i && share < LEAST_OTHER_PERCENT)
            break;
        AUTO_BUFFER struct buffer text = {0};
        append_whereabouts(&text, advice, memory);
        if (is_ranked(answer))
            append_share(&text, advice, share);
        if (is_ranked(answer) && !i)
            append_meaning(&text, advice);
        print_labelled(printer, TONE_PLAIN,
                       i                   ? ""
                       : is_ranked(answer) ? "Hot"
                                           : "Filled",
                       "%s%s", buffer_text(&text),
                       shares_the_fix(answer, memory) ? "" : ", with another fix (-v)");
    }
    AUTO_FREE char *builders =
        has_room && answer->remarks ? builders_describe(&answer->remarks->builders) : NULL;
    if (builders)
        print_labelled(printer, TONE_PLAIN, "", "%s", builders);
}

static void print_why(struct printer *printer, const struct answer *answer)
{
    const struct hot_memory *hottest = answer->hottest;
    const struct advised_range *range =
        (reached_percent(hottest) < 50 ? hottest->first_unreached : hottest->first_reached)
            ?: hottest->first;
    AUTO_FREE char *why =
        reasons_in_brief(&range->sampled->subject, range->reasons, answer->brevity != WITH_ALL);
    print_labelled(printer, TONE_PLAIN, "Why", "%s", why);
}

static void print_fix_now(struct printer *printer, const struct answer *answer)
{
    AUTO_BUFFER struct buffer lead = {0};
    if (reached_percent(answer->hottest) < NEARLY_ALL_PERCENT)
        buffer_printf(&lead, "for %s of it", format_size(answer->hottest->reached_bytes).text);
    if (geteuid()) // changing another process takes a privilege that sampling it does not
        buffer_printf(&lead, "%sas root", lead.size ? ", " : "");
    buffer_printf(&lead, "%s", lead.size ? ":" : "");
    print_labelled_line(
        printer, &(struct labelled){"Fix", "now", buffer_text(&lead), .command = answer->promote});
}

static void print_fix_lines(struct printer *printer, const struct answer *answer)
{
    const struct fix *fix = &answer->hottest->fix;
    const char *label = answer->promote ? "" : "Fix";
    if (answer->promote)
        print_fix_now(printer, answer);
    if (answer->brevity == WITHOUT_LASTING_FIX)
        print_labelled_line(printer, &(struct labelled){label, "for good",
                                                        .text = "too long to show here: add -v"});
    else if (fix->brief.count)
        print_fix_in_brief(printer, label, fix);
    else if (!answer->promote)
        print_labelled(printer, TONE_PLAIN, label, "none is known");
    if (!answer->watch || answer->brevity == WITHOUT_LASTING_FIX)
        return;
    AUTO_FREE char *lead =
        xasprintf("%s keep %s promoted:", fix->is_whole ? "so" : "or",
                  reached_percent(answer->hottest) < NEARLY_ALL_PERCENT ? "a part" : "it");
    print_labelled_line(printer, &(struct labelled){"", "", lead, .command = answer->watch});
}

// Of a collapse, or where there is none, of all the ranges.
static void append_range_cost(struct buffer *text, const struct answer *answer)
{
    uint64_t extra = 0, priced = 0, unpriced = 0;
    VECTOR_FOR_EACH(range, &answer->advice->ranges) {
        if (answer->promote && !range->collapsible)
            continue;
        extra += range->extra.value;
        *(range->extra.known ? &priced : &unpriced) += range->bytes;
    }
    if (unpriced > priced / 10)
        buffer_printf(text, "an unknown amount of memory");
    else
        buffer_printf(text, "%s more memory", extra ? format_size(extra).text : "no");
    if (answer->promote && extra > answer->advice->resident / 10)
        buffer_printf(text, ", of which promote spends a part unless --max-extra allows more");
}

// NULL where it is about that of a collapse.
static char *setting_cost(const struct answer *answer)
{
    const struct hot_memory *hottest = answer->hottest;
    const struct subject *subject = &hottest->first->sampled->subject;
    uint64_t block = subject->snapshots->pmd_size;
    if (!subject->mapping || !hottest->fix.restart || hottest->fix.is_whole ||
        hottest->first->reasons & BECAUSE(FILE_BACKED))
        return NULL;
    if (subject_hugetlb_need(subject))
        return xasprintf("%s set aside as hugetlb pages",
                         format_size(subject_hugetlb_need(subject) * block).text);
    uint64_t holes = setting_holes(answer), in_ranges = answer->advice->chosen.extra.value;
    return holes > in_ranges + in_ranges / 10 + block
               ? xasprintf("up to %s more memory", format_size(holes).text)
               : NULL;
}

static void print_cost(struct printer *printer, const struct answer *answer)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *lasting = setting_cost(answer);
    if (answer->promote || !lasting)
        append_range_cost(&text, answer);
    if (answer->hottest->first->sampled->subject.has_exited && !answer->promote)
        buffer_printf(&text, "%s", lasting ?: "");
    else if (answer->hottest->fix.restart)
        buffer_printf(&text, "%s%s%sa restart", answer->promote ? "; for good, " : "",
                      lasting ?: "", lasting || !answer->promote ? " and " : "");
    print_labelled(printer, TONE_PLAIN, "Cost", "%s", buffer_text(&text));
}

// A trial in place refuses a target unless it can switch most of what is advised.
static bool can_be_tried_in_place(const struct advice *advice)
{
    double balance = 0;
    VECTOR_FOR_EACH(range, &advice->ranges) {
        const struct subject *subject = &range->sampled->subject;
        bool switches =
            range->collapsible && !subject->has_exited && !subject_split_obstacle(subject);
        balance += (switches ? 1 : -1) * fmax(range->small_weight, 1);
    }
    return balance > 0;
}

static void print_worth(struct printer *printer, const struct answer *answer)
{
    const struct advice *advice = answer->advice;
    const struct advised_range *range = answer->hottest->first;
    const struct subject *subject = &range->sampled->subject;
    const char *lead = "not measured yet:";
    if (can_be_tried_in_place(advice)) {
        AUTO_FREE char *trial = advice_command(advice, "trial");
        print_labelled_command(printer, "Worth", geteuid() ? "not measured yet; as root:" : lead,
                               "%s", trial);
    } else if (advice->snapshots->is_of_code) {
        print_labelled(printer, TONE_PLAIN, "Worth",
                       "not measured: time the program before and after the fix");
    } else if (subject->has_exited) {
        print_labelled_command(printer, "Worth", lead, "pagesnoop trial -- %s",
                               advice->options.command ?: "COMMAND");
    } else {
        print_labelled_command(printer, "Worth", "not measured yet; that takes a spare instance:",
                               "pagesnoop trial%s --load BENCHMARK -- SERVER",
                               range->reasons & BECAUSE(HUGETLB_POOL) ? " --reserve" : "");
    }
}

static void print_stall_cost(struct printer *printer, const struct remarks *remarks,
                             const char *label)
{
    AUTO_FREE char *stalls = remarks ? stall_tally_describe(&remarks->stalls) : NULL;
    if (stalls)
        print_labelled(printer, TONE_PLAIN, label, "as recorded, %s", stalls);
}

static void print_contention(struct printer *printer, const struct remarks *remarks)
{
    AUTO_FREE char *contention = remarks ? contention_describe(&remarks->contention) : NULL;
    if (contention)
        print_labelled(printer, TONE_WARN, "Cores", "%s", contention);
}

static void print_lines(struct printer *printer, const struct answer *answer)
{
    print_other_verdict(printer, answer->advice);
    print_hot(printer, answer);
    print_why(printer, answer);
    print_fix_lines(printer, answer);
    print_cost(printer, answer);
    print_stall_cost(printer, answer->remarks, "");
    print_worth(printer, answer);
    print_contention(printer, answer->remarks);
    if (answer->brevity < WITHOUT_LASTING_FIX)
        print_waste_aside(printer, answer->advice);
}

// At one width whatever the printer's, so that a page and every terminal say the same.
static bool fits(const struct answer *answer)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0, lines = 1; // the title
    FILE *file = open_memstream(&text, &size);
    if (!file)
        alloc_fail();
    print_lines(&(struct printer){file, .style = {NARROW_TERMINAL, .utf8 = true}}, answer);
    if (fclose(file))
        alloc_fail();
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    return lines <= MOST_ANSWER_LINES;
}

void print_answer(struct printer *printer, const struct advice *advice,
                  const struct remarks *remarks)
{
    if (waste_leads(advice) || !advice->ranges.count) {
        (waste_leads(advice) ? print_waste : print_other_verdict)(printer, advice);
        print_stall_cost(printer, remarks, waste_leads(advice) ? "Stalls" : "Cost");
        print_contention(printer, remarks);
        return;
    }
    AUTO(answer_deinit) struct answer answer;
    answer_init(&answer, advice, remarks);
    while (answer.brevity < WITHOUT_LASTING_FIX && !fits(&answer))
        answer.brevity++;
    print_lines(printer, &answer);
}

void print_answer_fix(struct printer *printer, const struct advice *advice, bool with_promote)
{
    AUTO(answer_deinit) struct answer answer;
    answer_init(&answer, advice, NULL);
    if (!with_promote)
        free(TAKE(answer.promote));
    print_fix_lines(printer, &answer);
}
