#include "pagesnoop/advice/reasons.h"

#include "pagesnoop/base/units.h"

#include <string.h>

const char *const reason_names[REASON_COUNT] = {"not-advised",
                                                "nohugepage",
                                                "thp-off",
                                                "process-disabled",
                                                "shmem-policy",
                                                "file-backed",
                                                "unaligned",
                                                "hugetlb-pool",
                                                "device",
                                                "userfaultfd",
                                                "guard-regions",
                                                "populated-early",
                                                "moved",
                                                "split",
                                                "swapped",
                                                "merged",
                                                "unwritten-since-fork",
                                                "small-segment",
                                                "text-unsupported",
                                                "open-for-writing",
                                                "not-written-back",
                                                "eligible",
                                                "cold",
                                                "unknown"};

static bool is(const char *value, const char *word)
{
    return value && !strcmp(value, word);
}

static bool takes_advice(const char *policy)
{
    return is(policy, "madvise") || is(policy, "advise");
}

static bool forbids(const char *policy)
{
    return is(policy, "never") || is(policy, "deny");
}

// SysV memory ignores the setting for each size.
struct policy subject_policy(const struct subject *subject)
{
    const struct snapshot_index *snapshots = subject->snapshots;
    bool shmem = subject->mapping->backing == BACKING_SHMEM;
    const struct setting_history *setting =
        settings_thp_policy(&snapshots->settings,
                            starts_with(subject->mapping->name, "/SYSV") ? 0 : snapshots->pmd_size,
                            shmem ? "shmem_enabled" : "enabled");
    if (!setting)
        return (struct policy){0};
    if (shmem && *subject->mapping->mount_policy && !is(setting->last, "deny") &&
        !is(setting->last, "force"))
        return (struct policy){subject->mapping->mount_policy, NULL};
    return (struct policy){setting->last, setting->name};
}

static bool holds_a_block(const struct subject *subject)
{
    uint64_t size = subject->snapshots->pmd_size;
    return align_up(subject->mapping->start, size) < align_down(subject->mapping->end, size);
}

static bool offset_is_aligned(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    return mapping->backing == BACKING_ANON ||
           MAPPING_BIAS(mapping) % subject->snapshots->pmd_size == 0;
}

static unsigned text_reasons(const struct subject *subject)
{
    static const unsigned by_support[TEXT_SUPPORT_COUNT] = {
        [TEXT_UNKNOWN] = BECAUSE(FILE_BACKED),
        [TEXT_REFUSED] = BECAUSE(TEXT_UNSUPPORTED),
        [TEXT_OPEN_FOR_WRITING] = BECAUSE(OPEN_FOR_WRITING)};
    const struct mapping_snapshot *mapping = subject->mapping;
    if (mapping->end - mapping->start < subject->snapshots->pmd_size)
        return BECAUSE(SMALL_SEGMENT);
    return by_support[mapping->text_support] |
           (mapping->text_is_dirty ? BECAUSE(NOT_WRITTEN_BACK) : 0);
}

static unsigned policy_reasons(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    const char *policy = subject_policy(subject).value;
    if (!policy)
        return BECAUSE(THP_OFF);
    unsigned reasons = 0;
    if (subject->process->thp_switch == THP_SWITCH_OFF)
        reasons |= BECAUSE(PROCESS_DISABLED);
    if (mapping_has_flag(mapping, "nh"))
        reasons |= BECAUSE(NOHUGEPAGE);
    if (subject_is_text(subject))
        reasons |= text_reasons(subject);
    // What a process writes to a private file mapping is copied to base pages, whatever the file.
    else if (mapping->backing == BACKING_FILE ||
             (mapping->backing == BACKING_SHMEM && mapping->anonymous))
        return reasons | BECAUSE(FILE_BACKED);
    if (forbids(policy))
        return reasons |
               (mapping->backing == BACKING_SHMEM ? BECAUSE(SHMEM_POLICY) : BECAUSE(THP_OFF));
    if (takes_advice(policy) && !mapping_has_flag(mapping, "hg") &&
        !mapping_has_flag(mapping, "nh"))
        reasons |= BECAUSE(NOT_ADVISED);
    return reasons;
}

// It is advised and full, yet mostly small, and no lack of huge pages explains that. khugepaged
// starts on such memory at once, so half is enough where no hole suggests that pages were split.
static bool was_populated_early(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    struct optional fallbacks =
        settings_number(&subject->snapshots->settings, "vmstat/thp_fault_fallback");
    uint64_t size = mapping->end - mapping->start, small = mapping->resident - mapping->huge;
    bool is_mostly_small = mapping->resident == size ? small >= size / 2 : small > size / 4 * 3;
    return mapping_has_flag(mapping, "hg") && mapping->backing == BACKING_ANON && is_mostly_small &&
           (mapping_has_flag(mapping, "lo") ||
            (fallbacks.known && fallbacks.value < small / subject->snapshots->pmd_size));
}

static unsigned hole_reasons(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    bool is_fenced = mapping->guarded && !mapping->role && !holds_a_block(subject);
    bool is_served =
        mapping_has_flag(mapping, "uw") || mapping_has_flag(mapping, "ui") ||
        (mapping_has_flag(mapping, "um") && mapping->resident < mapping->end - mapping->start);
    return (is_served ? BECAUSE(USERFAULTFD) : 0) |
           (is_fenced || mapping_has_flag(mapping, "gu") ? BECAUSE(GUARD_REGIONS) : 0);
}

// One page that is swapped or merged costs its block the huge page.
static unsigned history_reason(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    uint64_t blocks = (mapping->resident - mapping->huge) / subject->snapshots->pmd_size;
    uint64_t one_page_each = max_u64(blocks, 1) * subject->snapshots->base_page_size;
    if (mapping->merged >= one_page_each)
        return BECAUSE(MERGED);
    if (mapping->broken)
        return mapping->broken == BROKEN_BY_MOVE ? BECAUSE(MOVED) : BECAUSE(SPLIT);
    if (mapping->swapped >= one_page_each)
        return BECAUSE(SWAPPED);
    return subject_asks_in_vain(subject) || was_populated_early(subject) ? BECAUSE(POPULATED_EARLY)
                                                                         : BECAUSE(ELIGIBLE);
}

// Where no setting and no layout is in the way.
static unsigned remaining_reason(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    if (!mapping->eligible.known || mapping->eligible.value || subject_is_text(subject))
        return history_reason(subject);
    // PR_THP_DISABLE_EXCEPT_ADVISED shows nowhere but in the kernel's verdict on each mapping.
    return mapping_has_flag(mapping, "hg") ? BECAUSE(UNKNOWN) : BECAUSE(NOT_ADVISED);
}

unsigned subject_reasons(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    const struct settings *settings = &subject->snapshots->settings;
    if (!mapping || !settings->entries.count)
        return BECAUSE(UNKNOWN);
    if (mapping_has_flag(mapping, "ht"))
        return 0;
    if (mapping_has_flag(mapping, "io") || mapping_has_flag(mapping, "pf") ||
        mapping_has_flag(mapping, "mm") || mapping_has_flag(mapping, "de"))
        return BECAUSE(DEVICE);

    unsigned reasons = policy_reasons(subject) | hole_reasons(subject);
    if (!(reasons & BECAUSE(SMALL_SEGMENT)) &&
        (!holds_a_block(subject) || !offset_is_aligned(subject)))
        reasons |= BECAUSE(UNALIGNED);
    struct hugetlb_pool pool;
    settings_pool(settings, subject->snapshots->pmd_size, &pool);
    if (subject_hugetlb_need(subject) > pool.available)
        reasons |= BECAUSE(HUGETLB_POOL);
    reasons = reasons ?: remaining_reason(subject);
    return mapping->is_write_protected
               ? (reasons & ~BECAUSE(ELIGIBLE)) | BECAUSE(UNWRITTEN_SINCE_FORK)
               : reasons;
}

bool subject_awaits_alignment(const struct subject *subject)
{
    return subject->mapping && subject->mapping->backing == BACKING_SHMEM &&
           holds_a_block(subject) && !offset_is_aligned(subject) &&
           forbids(subject_policy(subject).value);
}

bool subject_confines_itself(const struct subject *subject, unsigned reasons)
{
    return (reasons & BECAUSE(NOT_ADVISED)) && !takes_advice(subject_policy(subject).value);
}

bool subject_can_collapse(const struct subject *subject, unsigned reasons)
{
    unsigned overridden = BECAUSE(NOT_ADVISED) | BECAUSE(THP_OFF) | BECAUSE(SHMEM_POLICY) |
                          BECAUSE(HUGETLB_POOL) | (BECAUSE_OF_HISTORY & ~BECAUSE(MERGED)) |
                          BECAUSE(NOT_WRITTEN_BACK);
    const struct mapping_snapshot *mapping = subject->mapping;
    if ((reasons & BECAUSE(FILE_BACKED)) && mapping->text_support == TEXT_ALLOWED &&
        !mapping->anonymous && !mapping_has_flag(mapping, "ex") &&
        !(mapping->shared && mapping_has_flag(mapping, "mw"))) // as a database that uses write()
        overridden |= BECAUSE(FILE_BACKED);
    if (!reasons || (reasons & ~overridden))
        return false;
    const char *policy = subject_policy(subject).value;
    return policy && !is(policy, "deny");
}

const char *subject_split_obstacle(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    if (!mapping)
        return NULL;
    if (mapping_has_flag(mapping, "ht"))
        return "hugetlb memory";
    if (mapping_has_flag(mapping, "lo"))
        return "locked in memory";
    if (mapping->backing == BACKING_FILE && !subject_is_text(subject))
        return "a file's data";
    bool is_private =
        !mapping->shared && (mapping->backing == BACKING_ANON || subject_is_text(subject));
    return is_private ? NULL : "shared memory";
}

char *reasons_join(unsigned reasons)
{
    AUTO_BUFFER struct buffer text = {0};
    for (unsigned reason = 0; reason < REASON_COUNT; reason++)
        if (reasons & (1U << reason))
            buffer_printf(&text, "%s%s", text.size ? "+" : "", reason_names[reason]);
    return xstrdup(buffer_text(&text));
}

static char *explain_policy(const struct subject *subject, const char *consequence)
{
    struct policy policy = subject_policy(subject);
    if (!policy.value)
        return xstrdup("this kernel has no transparent huge pages");
    if (!policy.knob)
        return xasprintf("the tmpfs at %s is mounted with huge=%s%s", subject->mapping->mount_point,
                         policy.value, consequence);
    return xasprintf("/sys/kernel/mm/%s is \"%s\"%s", policy.knob, policy.value, consequence);
}

static char *explain_not_advised(const struct subject *subject)
{
    if (takes_advice(subject_policy(subject).value))
        return explain_policy(subject, ", and the program has not asked with MADV_HUGEPAGE");
    return xstrdup("this process gets huge pages only where it asks with MADV_HUGEPAGE, and it "
                   "has not");
}

static char *explain_unaligned(const struct subject *subject)
{
    struct short_text size = format_size(subject->snapshots->pmd_size);
    if (subject_awaits_alignment(subject))
        return xasprintf("the kernel aligns shared memory to %s only where huge pages are allowed",
                         size.text);
    if (subject->mapping && holds_a_block(subject) && !offset_is_aligned(subject))
        return xasprintf("its address minus its offset in the file is no multiple of %s",
                         size.text);
    return xasprintf("a huge page needs an aligned %s block that lies wholly within one mapping",
                     size.text);
}

static char *explain_pool(const struct subject *subject)
{
    struct hugetlb_pool pool;
    settings_pool(&subject->snapshots->settings, subject->snapshots->pmd_size, &pool);
    return xasprintf("it needs %s hugetlb pages of %s, and the pool has %s to spare",
                     format_count(subject_hugetlb_need(subject)).text,
                     format_size(pool.page_size).text, format_count(pool.available).text);
}

char *reason_explain(const struct subject *subject, enum reason reason)
{
    static const char *const plain[REASON_COUNT] = {
        [REASON_NOHUGEPAGE] = "it is marked MADV_NOHUGEPAGE",
        [REASON_PROCESS_DISABLED] = "the process, or whatever started it, set PR_SET_THP_DISABLE",
        [REASON_MOVED] = ("these were huge pages until mremap, as realloc calls it, moved them by "
                          "a distance that is no multiple of their size"),
        [REASON_SPLIT] = ("these were huge pages until a part of each was written after a fork, or "
                          "was released or protected"),
        [REASON_SWAPPED] = "it has been swapped out, and comes back in base pages",
        [REASON_MERGED] = "KSM splits huge pages to merge the equal pages in them",
        [REASON_FILE_BACKED] =
            "it maps a file, which has huge pages only where the file system read it in that size",
        [REASON_USERFAULTFD] = ("userfaultfd serves it page by page, and the kernel may not fill "
                                "its holes or lift its protection"),
        [REASON_GUARD_REGIONS] = "the program's guard pages split its blocks",
        [REASON_POPULATED_EARLY] =
            ("it was filled or locked before the program asked for huge pages, or in "
             "steps too small for one"),
        [REASON_UNWRITTEN_SINCE_FORK] =
            "it has not been written since a fork, and this kernel collapses no such block",
        [REASON_SMALL_SEGMENT] = "the file has less code than one huge page holds",
        [REASON_TEXT_UNSUPPORTED] =
            "this kernel cannot put code from that file system on huge pages",
        [REASON_OPEN_FOR_WRITING] =
            "the kernel refuses huge pages for it, and some process has the file open for writing",
        [REASON_NOT_WRITTEN_BACK] =
            "the file is new, and some kernels collapse only what has been written to disk",
        [REASON_DEVICE] = "a driver or the kernel provides these pages and chooses their size",
        [REASON_ELIGIBLE] = ("huge pages are allowed here, but these blocks were first touched "
                             "before that or when none was free, or have been split since"),
        [REASON_COLD] = "no sample fell on these huge pages",
    };
    const char *own = NULL;
    if (reason == REASON_POPULATED_EARLY)
        own = subject_asks_in_vain(subject);
    if (reason == REASON_PROCESS_DISABLED)
        own = subject_thp_disabler(subject)->disables_thp.who;
    if (own)
        return xstrdup(own);
    if (plain[reason])
        return xstrdup(plain[reason]);
    if (reason == REASON_UNKNOWN)
        return xstrdup(subject->mapping ? "the kernel refuses huge pages here and does not say why"
                                        : "no snapshot of this mapping was taken");
    if (reason == REASON_NOT_ADVISED)
        return explain_not_advised(subject);
    if (reason == REASON_UNALIGNED)
        return explain_unaligned(subject);
    return reason == REASON_HUGETLB_POOL ? explain_pool(subject) : explain_policy(subject, "");
}

// Where the runtime has no setting, it is the program that would have to ask.
static const char *asker(const struct subject *subject)
{
    return subject_setting(subject) ? subject_runtime(subject)->title : "the program";
}

static char *reason_in_brief(const struct subject *subject, enum reason reason)
{
    if (reason == REASON_UNALIGNED && (!subject->mapping || !holds_a_block(subject)))
        return xasprintf("its mappings are too small for a page of %s",
                         format_size(subject->snapshots->pmd_size).text);
    if (!subject->mapping)
        return reason_explain(subject, REASON_UNKNOWN);
    bool is_policy =
        reason == REASON_NOT_ADVISED || reason == REASON_THP_OFF || reason == REASON_SHMEM_POLICY;
    struct policy policy = is_policy ? subject_policy(subject) : (struct policy){0};
    if (!policy.knob || subject_confines_itself(subject, 1U << reason))
        return reason_explain(subject, reason);
    const char *scope = subject->mapping->backing == BACKING_SHMEM ? " for shared memory" : "";
    if (reason != REASON_NOT_ADVISED)
        return xasprintf("THP%s is on \"%s\"", scope, policy.value);
    return xasprintf("THP%s is on \"%s\", and %s does not ask for it", scope, policy.value,
                     asker(subject));
}

char *reasons_in_brief(const struct subject *subject, unsigned reasons, bool only_first)
{
    // No policy matters to a program that wants hugetlb pages.
    if (subject->mapping && subject_hugetlb_need(subject)) {
        AUTO_FREE char *pool = reasons & BECAUSE(HUGETLB_POOL) ? explain_pool(subject) : NULL;
        return xasprintf("%s took no hugetlb pages when it started%s%s", asker(subject),
                         pool ? ": " : "", pool ?: "");
    }
    if (subject_awaits_alignment(subject) && reasons != BECAUSE(UNALIGNED))
        reasons &= ~BECAUSE(UNALIGNED);
    struct buffer text = {0};
    for (unsigned reason = 0; reason < REASON_COUNT && !(only_first && text.size); reason++) {
        AUTO_FREE char *why = reasons & 1U << reason ? reason_in_brief(subject, reason) : NULL;
        if (why)
            buffer_printf(&text, "%s%s", text.size ? "; " : "", why);
    }
    return buffer_text(&text);
}
