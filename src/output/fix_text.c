#include "pagesnoop/output/fix_text.h"

#include "pagesnoop/analysis/fixes.h"
#include "pagesnoop/analysis/keys.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"

#include <inttypes.h>
#include <string.h>

enum {
    PROSE_WIDTH = 96,
    MOST_FIXES = 4
};

char *subject_label(const struct subject *subject)
{
    const struct mapping_snapshot *seen = subject->mapping;
    return mapping_label(&(struct mapping){.start = seen->start,
                                           .end = seen->end,
                                           .name = seen->name,
                                           .backing = seen->backing,
                                           .shared = seen->shared,
                                           .hugetlb = mapping_has_flag(seen, "ht")});
}

char *tract_label(const struct tract *tract)
{
    return mapping_label(tract->mapping);
}

void print_item(struct printer *printer, enum tone tone, const char *lead, const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    unsigned width = printer->style.width;
    size_t indent = strlen(lead);
    size_t room = max_u64(width && width < PROSE_WIDTH ? width : PROSE_WIDTH, indent + 20) - indent;

    struct printer unwrapped = *printer;
    unwrapped.style.width = 0;
    for (const char *line = text; *line; lead = "") {
        size_t length = strcspn(line, " ");
        for (size_t next;
             line[length] && (next = length + 1 + strcspn(line + length + 1, " ")) <= room;)
            length = next;
        print_paragraph(&unwrapped, tone, "%-*s%.*s", (int)indent, lead, (int)length, line);
        line += length + strspn(line + length, " ");
    }
}

void print_literal(struct printer *printer, const char *literal)
{
    struct printer unwrapped = *printer;
    unwrapped.style.width = 0;
    print_paragraph(&unwrapped, TONE_ACCENT, "       %s", literal);
}

void print_fix(struct printer *printer, const struct subject *subject, unsigned reasons)
{
    AUTO_FIX struct fix fix;
    fix_init(&fix, subject, reasons);
    for (size_t i = 0; i < fix.steps.count; i++) {
        const struct fix_step *step = &fix.steps.items[i];
        AUTO_FREE char *lead = xasprintf("  %zu. ", i + 1);
        print_item(printer, TONE_PLAIN, lead, "%s%c", step->text, step->literal ? ':' : '.');
        if (step->literal)
            print_literal(printer, step->literal);
    }
    if (fix.alternative)
        print_item(printer, TONE_PLAIN, "  Or:   ", "%s", fix.alternative);
    if (fix.steps.count && !fix.restart && fix.undo.size)
        print_item(printer, TONE_PLAIN, "  ", "This needs no restart.");
    if (fix.undo.size)
        print_item(printer, TONE_PLAIN, "  Undo: ", "%s", buffer_text(&fix.undo));
    if (fix.risk.size)
        print_item(printer, TONE_PLAIN, "  Risk: ", "%s", buffer_text(&fix.risk));
}

// The ranges that one fix serves.
struct fix_group {
    const struct advised_range *first;
    char *key;
    const char *runtime;
    uint64_t mappings;
    double weight;
};

typedef VECTOR(struct fix_group) fix_groups;

static struct fix_group *group_for(fix_groups *groups, const struct advised_range *range)
{
    AUTO_FIX struct fix fix;
    fix_init(&fix, &range->tract->subject, range->reasons);
    AUTO_FREE char *key = xasprintf("%u %s", range->reasons, fix.runtime ? fix.runtime : "");
    VECTOR_FOR_EACH(step, &fix.steps) {
        AUTO_FREE char *before = key;
        key = xasprintf("%s %s", before, step->literal ? step->literal : step->text);
    }
    VECTOR_FOR_EACH(group, groups)
        if (!strcmp(group->key, key))
            return group;
    VECTOR_PUSH(groups,
                (struct fix_group){.first = range, .key = TAKE(key), .runtime = fix.runtime});
    return &groups->items[groups->count - 1];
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
    const struct tract *tract = group->first->tract;
    unsigned reasons = group->first->reasons;
    AUTO_FREE char *label = tract_label(tract);
    AUTO_BUFFER struct buffer title = {0};
    buffer_printf(&title, "%s %s (%s, pid %" PRIu64 ")", group->runtime ? "Fix for" : "About",
                  label, format_size(tract->end - tract->start).text, tract->subject.pid);
    if (group->mappings > 1)
        buffer_printf(&title, " and %s more like it", format_count(group->mappings - 1).text);
    if (group->runtime)
        buffer_printf(&title, ": %s", group->runtime);
    print_blank_line(printer);
    print_item(printer, TONE_BOLD, "", "%s", buffer_text(&title));

    const char *lead = "  Why: ";
    for (unsigned reason = 0; reason < REASON_COUNT; reason++) {
        if (!(reasons & 1U << reason))
            continue;
        AUTO_FREE char *why = reason_explain(&tract->subject, reason);
        print_item(printer, TONE_PLAIN, lead, "%s: %s.", reason_names[reason], why);
        lead = "       ";
    }
    if (reasons & BECAUSE(ELIGIBLE))
        print_counters(printer, &tract->subject.evidence->settings);
    print_fix(printer, &tract->subject, reasons);
}

static int heaviest_first(const void *a, const void *b)
{
    const struct fix_group *left = a;
    const struct fix_group *right = b;
    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return left->first < right->first ? -1 : 1;
}

void print_range_fixes(struct printer *printer, const struct advice *advice,
                       bool (*wanted)(const struct advised_range *range))
{
    fix_groups groups = {0};
    struct map weights = {0}; // by (tract, reasons), since a fix is costly to work out
    for (size_t i = 0; i < advice->ranges.count; i++) {
        const struct advised_range *range = &advice->ranges.items[i];
        if (wanted && !wanted(range))
            continue;
        map_slot(&weights, (uintptr_t)range->tract, range->reasons)->number +=
            (uint64_t)range->all.weight;
    }
    VECTOR_FOR_EACH(range, &advice->ranges) {
        const union map_value *weight = map_find(&weights, (uintptr_t)range->tract, range->reasons);
        if (!weight)
            continue;
        struct fix_group *group = group_for(&groups, range);
        group->mappings++;
        group->weight += (double)weight->number;
        map_remove(&weights, (uintptr_t)range->tract, range->reasons);
    }
    VECTOR_SORT(&groups, heaviest_first);
    for (size_t i = 0; i < groups.count; i++) {
        if (i < MOST_FIXES)
            print_group(printer, &groups.items[i]);
        free(groups.items[i].key);
    }
    if (groups.count > MOST_FIXES) {
        print_blank_line(printer);
        print_item(printer, TONE_DIM, "", "--format csv has %zu more fixes, for fewer samples.",
                   groups.count - MOST_FIXES);
    }
    VECTOR_FREE(&groups);
    map_deinit(&weights);
}
