#include "pagesnoop/tally/stall_tally.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/latency.h"

#include <string.h>

#define COLUMNS                                                                        \
    (SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_PERIOD) | SAMPLE_BIT(SAMPLE_THREAD) | \
     SAMPLE_BIT(SAMPLE_MAPPING) | SAMPLE_BIT(SAMPLE_SITE) | SAMPLE_BIT(SAMPLE_FAULT) | \
     SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_EARLIER_SHIFT))

// Clearing a 2M page takes about 50 us on a fast machine, and milliseconds in some guests.
static const uint64_t stall_floors[STALL_GRADES] = {0, 50 * MICROSECOND, MILLISECOND};

static enum stall_cause cause_of(const struct sample *stall, uint64_t base_page_size)
{
    if (stall->fault == FAULT_MAJOR)
        return STALL_MAJOR;
    if (shift_size(stall->page_shift) > base_page_size)
        return STALL_HUGE;
    if (shift_size(stall->earlier_shift) > base_page_size)
        return STALL_SPLIT;
    return stall->page_shift ? STALL_BASE : STALL_UNSIZED;
}

static void add_sum(struct stall_sum *sum, struct stall_sum more)
{
    sum->count += more.count;
    sum->time += more.time;
    sum->longest = max_u64(sum->longest, more.longest);
}

static struct error *add_stalls(struct tally *tally, const struct batch *batch,
                                const uint32_t *selected, size_t count)
{
    struct stall_tally *stalls = CONTAINER_OF(tally, struct stall_tally, tally);
    for (size_t i = 0; i < count; i++) {
        struct sample stall = batch_sample(batch, selected[i]);
        enum stall_cause cause = cause_of(&stall, stalls->catalog->header->base_page_size);
        for (size_t grade = 0; grade < STALL_GRADES && stall.period >= stall_floors[grade]; grade++)
            add_sum(&stalls->sums[grade][cause], (struct stall_sum){1, stall.period, stall.period});
        for (size_t at = LONGEST_STALLS; at-- && stall.period > stalls->longest[at].period;) {
            if (at + 1 < LONGEST_STALLS)
                stalls->longest[at + 1] = stalls->longest[at];
            stalls->longest[at] = stall;
        }
    }
    return NULL;
}

static void add_fact(struct tally *tally, enum fact_kind kind, const void *fact)
{
    struct stall_tally *stalls = CONTAINER_OF(tally, struct stall_tally, tally);
    const struct setting *setting = fact;
    if (kind == FACT_SETTING)
        settings_set(&stalls->settings, setting->name, setting->value);
    else if (kind == FACT_LOSS)
        stalls->untimed += ((const struct loss *)fact)->untimed;
}

static void keep_longest(struct tally *tally, struct sweep *sweep)
{
    const struct stall_tally *stalls = CONTAINER_OF(tally, struct stall_tally, tally);
    for (size_t i = 0; i < LONGEST_STALLS; i++) {
        sweep_keep(sweep, FACT_THREAD, stalls->longest[i].thread);
        sweep_keep(sweep, FACT_MAPPING, stalls->longest[i].mapping);
    }
}

static struct error *add_samples(struct tally *tally, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    bool are_stalls = CONTAINER_OF(tally, struct stall_tally, tally)->catalog->header->is_of_stalls;
    return add_stalls(tally, batch, selected, are_stalls ? count : 0);
}

void stall_tally_init(struct stall_tally *stalls, struct collector *collector)
{
    *stalls = (struct stall_tally){{COLUMNS, .fact = add_fact, .selected = add_samples,
                                    .stalls = add_stalls, .sweep = keep_longest},
                                   .catalog = &collector->catalog};
    collector_add_tally(collector, &stalls->tally);
}

void stall_tally_deinit(struct stall_tally *stalls)
{
    settings_deinit(&stalls->settings);
}

// Of the causes up to and including `last`.
static struct stall_sum sum_to(const struct stall_sum *sums, enum stall_cause last)
{
    struct stall_sum sum = {0};
    for (enum stall_cause cause = 0; cause <= last; cause++)
        add_sum(&sum, sums[cause]);
    return sum;
}

// The highest grade that stands for a good part of the slow stalls, so that one fault in which the
// thread was preempted does not hide a thousand shorter ones.
static size_t spike_grade(const struct stall_tally *stalls)
{
    uint64_t slow = sum_to(stalls->sums[1], STALL_UNSIZED).time;
    return !slow ? 0 : sum_to(stalls->sums[2], STALL_UNSIZED).time > slow / 4 ? 2 : 1;
}

static uint64_t growth(const struct stall_tally *stalls, const char *counter)
{
    return settings_growth(&stalls->settings, counter).value;
}

char *stall_tally_verdict(const struct stall_tally *stalls)
{
    size_t grade = spike_grade(stalls);
    const struct stall_sum *sums = stalls->sums[grade];
    struct stall_sum all = sum_to(sums, STALL_UNSIZED), huge = sum_to(sums, STALL_SPLIT);
    if (!all.count)
        return NULL;
    const char *among = stalls->catalog->lost ? " among those that were timed" : "";
    if (!grade)
        return xasprintf("No single page fault%s made a spike: the longest took %s.", among,
                         format_latency(all.longest).text);
    struct buffer text = {0};
    // A fault that compacts memory in vain ends on a base page, like any other.
    bool is_hidden = growth(stalls, "vmstat/compact_stall") &&
                     growth(stalls, "vmstat/thp_fault_fallback") && sums[STALL_BASE].count;
    const char *lead = huge.time > all.time / 2 ? "Huge pages cause the spikes"
                       : is_hidden || sums[STALL_UNSIZED].time > all.time / 4
                           ? "Whether huge pages cause the spikes cannot be told"
                       : huge.time > all.time / 10 ? "Huge pages cause a part of the spikes"
                                                   : "Huge pages do not cause these spikes";
    buffer_printf(&text, "%s%s. Of %s fault%s over %s", lead, among, format_count(all.count).text,
                  plural(all.count), grade == 1 ? "50 us" : "1 ms");
    static const char *const phrases[STALL_CAUSE_COUNT] = {
        "brought in a huge page", "split a huge page", "waited for I/O or a lock",
        "ended on a base page", "had no known page size"};
    for (enum stall_cause cause = 0; cause < STALL_CAUSE_COUNT; cause++)
        if (sums[cause].count)
            buffer_printf(&text, ", %s %s (%s)", format_count(sums[cause].count).text,
                          phrases[cause], format_latency(sums[cause].time).text);
    buffer_printf(&text, ".%s",
                  is_hidden ? " One that seeks a huge page in vain also ends on a base page." : "");
    return buffer_text(&text);
}

char *stall_tally_cure(const struct stall_tally *stalls)
{
    size_t grade = spike_grade(stalls);
    const struct stall_sum *sums = stalls->sums[grade];
    const char *defrag = settings_text(&stalls->settings, SETTING_THP "defrag");
    if (grade && growth(stalls, "vmstat/compact_stall") && defrag &&
        (!strcmp(defrag, "always") || strstr(defrag, "madvise")))
        return xstrdup("Set defrag to defer, and no fault will wait for compaction.");
    if (!grade || sum_to(sums, STALL_SPLIT).time <= sum_to(sums, STALL_UNSIZED).time / 10)
        return NULL;
    return xstrdup(sums[STALL_SPLIT].time > sums[STALL_HUGE].time
                       ? "The first write after a fork splits a huge page. Keep the memory that "
                         "is written then on base pages (MADV_NOHUGEPAGE)."
                       : "A new huge page is cleared whole. Touch the memory before it is needed, "
                         "or keep it on base pages (MADV_NOHUGEPAGE).");
}

static const struct {
    const char *name, *noun, *rest;
} counters[] = {
    {"vmstat/compact_stall", "wait", " for compaction"},
    {"vmstat/compact_fail", "failed compaction", ""},
    {"vmstat/thp_fault_fallback", "fault", " that found no huge page"},
    {"vmstat/thp_collapse_alloc", "collapse", ""},
};

char *stall_tally_circumstances(const struct stall_tally *stalls)
{
    const struct settings *settings = &stalls->settings;
    const struct setting_history *policy =
        settings_thp_policy(settings, stalls->catalog->header->pmd_size, "enabled");
    if (!policy)
        return NULL;
    struct buffer text = {0};
    buffer_printf(&text, "THP is %s and defrag is %s.", policy->last,
                  settings_text(settings, SETTING_THP "defrag") ?: "unknown");
    size_t shown = 0;
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
        struct optional rise = settings_growth(settings, counters[i].name);
        if (rise.known && (rise.value || !i))
            buffer_printf(&text, "%s %s %s%s%s", shown++ ? "," : " The whole machine had",
                          format_count(rise.value).text, counters[i].noun, plural(rise.value),
                          counters[i].rest);
    }
    buffer_printf(&text, "%s", shown ? "." : "");
    return buffer_text(&text);
}

char *stall_tally_describe(const struct stall_tally *stalls)
{
    struct stall_sum all = sum_to(stalls->sums[0], STALL_UNSIZED);
    struct stall_sum huge = sum_to(stalls->sums[0], STALL_SPLIT),
                     *shown = huge.count ? &huge : &all;
    if (!all.count)
        return NULL;
    return xasprintf("%s fault%s%s took %s, the longest %s", format_count(shown->count).text,
                     plural(shown->count),
                     huge.count                             ? " on huge pages"
                     : stalls->sums[0][STALL_UNSIZED].count ? ""
                                                            : " on base pages",
                     format_latency(shown->time).text, format_latency(shown->longest).text);
}

void stall_tally_summarize(const struct stall_tally *stalls, struct table *table)
{
    table_summarize(table, "untimed", CELL_COUNT, cell_number(stalls->untimed));
    table_summarize(table, "defrag", CELL_NAME,
                    cell_text(settings_text(&stalls->settings, SETTING_THP "defrag")));
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        table_summarize(table, path_basename(counters[i].name), CELL_COUNT,
                        cell_optional(settings_growth(&stalls->settings, counters[i].name)));
}
