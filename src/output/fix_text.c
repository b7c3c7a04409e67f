#include "output/fix_text.h"

#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_FIXES = 4
};

void print_fix_in_brief(struct printer *printer, const char *label, const struct fix *fix)
{
    const char *when = "for good";
    VECTOR_FOR_EACH(step, &fix->brief) {
        AUTO_FREE char *text =
            xasprintf("%s%s", step->text, *step->text && step->literal ? ":" : "");
        print_labelled_line(printer,
                            &(struct labelled){label, when, text, .command = step->literal});
        label = when = "";
    }
}

void print_fix(struct printer *printer, struct fix *fix)
{
    for (size_t i = 0; i < fix->steps.count; i++) {
        const struct fix_step *step = &fix->steps.items[i];
        AUTO_FREE char *lead = xasprintf("  %zu. ", i + 1);
        print_item(printer, TONE_PLAIN, lead, "%s%c", step->text, step->literal ? ':' : '.');
        if (step->literal)
            print_literal(printer, step->literal);
    }
    if (fix->alternative)
        print_item(printer, TONE_PLAIN, "  Or:   ", "%s", fix->alternative);
    if (fix->steps.count && !fix->restart && fix->undo.size)
        print_item(printer, TONE_PLAIN, "  ", "This needs no restart.");
    if (fix->undo.size)
        print_item(printer, TONE_PLAIN, "  Undo: ", "%s", buffer_text(&fix->undo));
    if (fix->risk.size)
        print_item(printer, TONE_PLAIN, "  Risk: ", "%s", buffer_text(&fix->risk));
}

void print_runtime_cautions(struct printer *printer, const struct advice *advice)
{
    struct map said = {0};
    VECTOR_FOR_EACH(range, &advice->ranges) {
        const struct subject *subject = &range->sampled->subject;
        const char *caution = subject->mapping ? subject_runtime(subject)->caution : NULL;
        if (caution && !map_slot(&said, (uintptr_t)caution, 0)->number++)
            print_item(printer, TONE_WARN, "Caution: ", "%s", caution);
    }
    map_deinit(&said);
}

// The ranges that one fix serves.
struct fix_group {
    const struct advised_range *first;
    char *key;
    uint64_t mappings;
    double weight;
    uint64_t range_holes, mapping_holes; // as far as they are known
};

typedef VECTOR(struct fix_group) fix_groups;

// Counts the range's sampled mapping in the group that has its fix, and returns that group's index.
static size_t join_group(fix_groups *groups, const struct advised_range *range)
{
    AUTO_FIX struct fix fix;
    fix_init(&fix, &range->sampled->subject, range->reasons, range->trial_budget);
    AUTO_FREE char *key = xasprintf("%u %s", range->reasons, fix.runtime ? fix.runtime : "");
    VECTOR_FOR_EACH(step, &fix.steps) {
        AUTO_FREE char *before = key;
        key = xasprintf("%s %s", before, step->literal ? step->literal : step->text);
    }
    size_t index = 0;
    while (index < groups->count && strcmp(groups->items[index].key, key) != 0)
        index++;
    if (index == groups->count)
        VECTOR_PUSH(groups, (struct fix_group){.first = range, .key = TAKE(key)});
    groups->items[index].mappings++;
    groups->items[index].mapping_holes += sampled_mapping_holes(range->sampled).value;
    return index;
}

static void print_counters(struct printer *printer, const struct settings *settings)
{
    struct optional fallbacks = settings_growth(settings, "vmstat/thp_fault_fallback");
    struct optional splits = settings_growth(settings, "vmstat/thp_split_pmd");
    if (fallbacks.known && splits.known)
        print_item(printer, TONE_PLAIN, "       ",
                   "During the run, on the whole machine, %s faults found no huge page and %s huge "
                   "pages were split (since boot: %s and %s).",
                   format_count(fallbacks.value).text, format_count(splits.value).text,
                   format_count(settings_number(settings, "vmstat/thp_fault_fallback").value).text,
                   format_count(settings_number(settings, "vmstat/thp_split_pmd").value).text);
}

static void print_group(struct printer *printer, const struct fix_group *group)
{
    const struct sampled_mapping *sampled = group->first->sampled;
    unsigned reasons = group->first->reasons;
    AUTO_FREE char *label = sampled_mapping_label(sampled);
    AUTO_FIX struct fix fix;
    fix_init(&fix, &sampled->subject, reasons, group->first->trial_budget);
    AUTO_BUFFER struct buffer title = {0};
    uint64_t size = reasons & BECAUSE(SMALL_SEGMENT)
                        ? sampled->mapping->end - sampled->mapping->start
                        : sampled->end - sampled->start;
    buffer_printf(&title, "%s%s: %s (%s, pid %" PRIu64 ")",
                  fix.runtime ? "Fix for " : "No fix is known", fix.runtime ? fix.runtime : "",
                  label, format_size(size).text, sampled->subject.pid);
    if (group->mappings > 1)
        buffer_printf(&title, " and %s more like it", format_count(group->mappings - 1).text);
    print_blank_line(printer);
    print_item(printer, TONE_BOLD, "", "%s", buffer_text(&title));

    const char *lead = "  Why: ";
    for (unsigned reason = 0; reason < REASON_COUNT; reason++) {
        if (!(reasons & 1U << reason))
            continue;
        AUTO_FREE char *why = reason_explain(&sampled->subject, reason);
        print_item(printer, TONE_PLAIN, lead, "%s: %s.", reason_names[reason], why);
        lead = "       ";
    }
    if (reasons & BECAUSE(ELIGIBLE))
        print_counters(printer, &sampled->subject.snapshots->settings);
    print_fix(printer, &fix);
    // A setting cannot keep to the ranges, as a collapse does.
    uint64_t noticeable = group->range_holes / 10 + sampled->subject.snapshots->pmd_size;
    if (fix.restart && !fix.is_whole && !(reasons & BECAUSE(FILE_BACKED)) &&
        group->mapping_holes > group->range_holes + noticeable)
        print_item(printer, TONE_PLAIN, "  Adds: ",
                   "Up to %s of resident memory, as it covers whole mappings and not only the "
                   "ranges.",
                   format_size(group->mapping_holes).text);
}

DEFINE_ORDER(heaviest_first, struct fix_group,
             COMPARE(b->weight, a->weight) ?: COMPARE(a->first, b->first))

void print_range_fixes(struct printer *printer, const struct advice *advice,
                       bool (*wanted)(const struct advised_range *range))
{
    fix_groups groups = {0};
    VECTOR_RESERVE(&groups, MOST_FIXES);
    struct map group_of = {
        0}; // a sampled mapping to an index plus 1, since a fix is costly to work out
    VECTOR_FOR_EACH(range, &advice->ranges) {
        if (wanted && !wanted(range))
            continue;
        uint64_t *index = &map_slot(&group_of, (uintptr_t)range->sampled, 0)->number;
        if (!*index)
            *index = 1 + join_group(&groups, range);
        groups.items[*index - 1].weight += range->weight;
        groups.items[*index - 1].range_holes += range->extra.value;
    }
    map_deinit(&group_of);
    VECTOR_SORT(&groups, heaviest_first);
    for (size_t i = 0; i < groups.count; i++) {
        if (i < MOST_FIXES)
            print_group(printer, &groups.items[i]);
        free(groups.items[i].key);
    }
    if (groups.count > MOST_FIXES) {
        print_blank_line(printer);
        print_item(printer, TONE_DIM, "",
                   "'pagesnoop advise --format csv' has %zu more fix%s, for fewer samples.",
                   groups.count - MOST_FIXES, groups.count - MOST_FIXES == 1 ? "" : "es");
    }
    VECTOR_FREE(&groups);
}
