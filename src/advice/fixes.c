#include "pagesnoop/advice/fixes.h"

#include "advice/code_fixes.h"
#include "advice/deployment.h"
#include "advice/runtime_fixes.h"
#include "pagesnoop/base/units.h"

#include <inttypes.h>
#include <string.h>

static void add_bloat_risk(struct fix *fix, const struct subject *subject)
{
    const struct snapshot_index *snapshots = subject->snapshots;
    fix_add_risk(fix, "Memory that is used sparsely grows to whole %s pages.",
                 format_size(snapshots->pmd_size).text);
    const struct process_snapshot *process = subject->process;
    if (process->memory_limit.known)
        fix_add_risk(fix, "Its cgroup may use %s in all.",
                     format_size(process->memory_limit.value).text);
}

static void add_stall_risk(struct fix *fix, const struct subject *subject, bool advised)
{
    const struct settings *settings = &subject->snapshots->settings;
    const char *defrag = settings_text(settings, SETTING_THP "defrag");
    if (!defrag || (strcmp(defrag, "always") != 0 && !(advised && strstr(defrag, "madvise"))))
        return;
    struct optional stalls = settings_number(settings, "vmstat/compact_stall");
    AUTO_FREE char *history =
        xasprintf(" (stalls since boot: %s)", format_count(stalls.value).text);
    fix_add_risk(fix, "With defrag=%s, a page fault can stall while the kernel compacts memory%s.",
                 defrag, stalls.known ? history : "");
}

static void collapse_file(struct fix *fix, const struct subject *subject, uint64_t budget)
{
    AUTO_FREE char *command = budget_command("promote", subject, budget);
    fix_add_detail(fix, command,
                   "This kernel can collapse the file's pages where they are. As root");
    fix_add_brief(fix, "madvise(address, length, MADV_HUGEPAGE)", "right after mapping the file");
    fix->alternative = xstrdup("For it to last, have the program call madvise(MADV_HUGEPAGE) right "
                               "after mapping the file, so that what it reads in is huge.");
    fix_add_undo(fix, "The pages stay huge until they leave the page cache.");
    fix_add_risk(fix, "The page cache is shared, so this affects every process that uses the file. "
                      "A later write to a huge page may cost more to write back.");
}

static void fix_file(struct fix *fix, const struct subject *subject, unsigned reasons,
                     uint64_t budget)
{
    fix->runtime = "a mapped file";
    if (mapping_has_flag(subject->mapping, "ex")) {
        fix_add_step(fix, NULL,
                     "This is the code of a program or library: see 'pagesnoop advise --code'");
        return;
    }
    if (subject_can_collapse(subject, reasons)) {
        collapse_file(fix, subject, budget);
        return;
    }
    static const char copy[] =
        "the program read the data into anonymous memory that it marks with MADV_HUGEPAGE, or map "
        "it shared from a tmpfs that is mounted with huge=within_size";
    fix->restart = true;
    if (subject->mapping->anonymous ||
        MAPPING_BIAS(subject->mapping) % subject->snapshots->pmd_size) {
        fix_add_step(fix, NULL, "Have %s", copy);
        fix_shorten(fix, "have the program read the file into memory marked MADV_HUGEPAGE");
        fix_add_undo(fix, "Map the file where it was.");
        fix_add_risk(fix, "Up to %s can then no longer be dropped from memory as page cache can.",
                     format_size(subject->mapping->end - subject->mapping->start).text);
        return;
    }
    if (!mapping_has_flag(subject->mapping, "hg"))
        fix_add_step(fix, "madvise(address, length, MADV_HUGEPAGE)",
                     "Right after mapping the file, have the program call");
    AUTO_FREE char *path = shell_word(subject->mapping->name);
    AUTO_FREE char *evict =
        xasprintf("sync %s && dd if=%s iflag=nocache count=0 status=none", path, path);
    fix_add_step(
        fix, evict,
        "Pages that are cached keep their size, so stop it, and before you start it again run");
    fix_shorten(fix, "before the next start, drop its cached pages");
    fix->alternative = xasprintf(
        "Where that changes nothing, the file system has no large folios: have %s.", copy);
    fix_add_undo(fix, "Take the call out.");
    fix_add_risk(fix, "The file is read afresh, %s at a time.",
                 format_size(subject->snapshots->pmd_size).text);
}

static void fix_populated(struct fix *fix, const struct subject *subject, uint64_t budget)
{
    fix->runtime = "memory that was filled too early";
    fix_add_detail(
        fix, "madvise(address, length, MADV_POPULATE_WRITE)",
        "Have the program call madvise(MADV_HUGEPAGE) first, on at least %s at a time, and only "
        "then touch or lock the memory. In place of MAP_POPULATE, call afterwards",
        format_size(subject->snapshots->pmd_size).text);
    fix_add_brief(
        fix, NULL,
        "have the program call madvise(MADV_HUGEPAGE) before it fills or locks the memory");
    if (!subject->mapping->is_write_protected) {
        AUTO_FREE char *command = budget_command("promote", subject, budget);
        fix->alternative = xasprintf("Until its next restart, as root: %s", command);
    }
    fix->restart = true;
    fix_add_undo(fix, "Take the change back and restart.");
}

// What keeps huge pages whole, by what broke them.
static void add_lasting_cure(struct fix *fix, unsigned reasons)
{
    const char *cure =
        reasons & BECAUSE(MOVED)
            ? "have the program allocate this memory at its final size, or grow it in place"
        : reasons & BECAUSE(SPLIT)
            ? "have the program use posix_spawn and not fork, or MADV_DONTFORK; and release or "
              "protect only whole huge pages"
        : reasons & BECAUSE(SWAPPED)
            ? "write 0 to its cgroup's memory.swap.max, or have it lock this memory"
            : "try a restart while huge pages are free, unless it splits them itself, as realloc "
              "and a write after fork do";
    fix_add_brief(fix, NULL, "%s", cure);
    fix->alternative =
        xasprintf("%sFor it to last, %s.",
                  reasons & (BECAUSE(MOVED) | BECAUSE(SPLIT)) ? "No restart helps. " : "", cure);
}

static void fix_eligible(struct fix *fix, const struct subject *subject, unsigned reasons,
                         uint64_t budget)
{
    AUTO_FREE char *command = budget_command("promote", subject, budget);
    fix->runtime = "memory that is allowed huge pages";
    fix_add_detail(
        fix, command,
        "As root, collapse the blocks now, rather than wait for khugepaged to find them");
    add_lasting_cure(fix, reasons);
    fix_add_undo(fix, "They stay huge until the program frees them or restarts.");
    fix_add_risk(fix, "A thread that touches a block waits while it is copied. If the program "
                      "releases or protects parts of a huge page, it splits again.");
}

static void fix_merged(struct fix *fix, const struct subject *subject)
{
    fix->runtime = "memory that KSM merges";
    fix_add_step(fix, NULL,
                 "Restart it without whatever offers this memory to KSM: madvise(MADV_MERGEABLE), "
                 "MemoryKSM= in its unit, or for QEMU the default of -machine mem-merge");
    fix->restart = true;
    fix_add_undo(fix, "Take the change back and restart.");
    fix_add_risk(fix, "Up to %s that is now shared takes up memory again.",
                 format_size(subject->mapping->merged).text);
}

static void allow_shmem(struct fix *fix, const struct subject *subject, bool asks)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    const char *wanted = asks ? "advise" : "within_size";
    struct policy policy = subject_policy(subject);
    if (!*mapping->mount_point)
        fix_set_knob(fix, subject, policy.knob, wanted,
                     asks ? "allow huge pages in shared memory that asks for them"
                          : "allow huge pages in all shared memory that is large enough");
    else if (policy.knob)
        fix_set_knob(fix, subject, policy.knob, "never", "let each tmpfs mount decide for itself");
    if (!*mapping->mount_point || strcmp(mapping->mount_policy, "never") != 0)
        return;
    AUTO_FREE char *point = shell_word(mapping->mount_point);
    AUTO_FREE char *command = xasprintf("mount -o remount,huge=%s %s", wanted, point);
    fix_add_step(fix, command,
                 "As root, among the program's mounts, allow huge pages on its tmpfs");
    fix_shorten(fix, "as root, among its mounts");
    fix_add_undo(fix, "Remount with huge=never.");
}

static void ask_for_whole_blocks(struct fix *fix, const struct subject *subject)
{
    fix_add_step(fix, NULL,
                 "Have the program take this memory in pieces that start and end on %s boundaries, "
                 "with one protection throughout",
                 format_size(subject->snapshots->pmd_size).text);
    fix_shorten(fix, "have the program map it in aligned pieces of %s",
                format_size(subject->snapshots->pmd_size).text);
}

static void undo_thp_switch(struct fix *fix, const struct subject *subject, bool is_off)
{
    const struct runtime *disabler = subject_thp_disabler(subject);
    if (is_off && disabler->disables_thp.who)
        fix_add_step(fix, disabler->disables_thp.literal, "%s", disabler->disables_thp.cure);
    else if (deploy_unit_switch(fix, subject, "system"))
        fix_add_risk(fix, "MemoryTHP= cannot undo what the program, or a script that starts it, "
                          "does itself with PR_SET_THP_DISABLE.");
    else {
        const char *call = "prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)";
        if (is_off)
            fix_add_detail(fix, call,
                           "Find who turns THP off: grep THP_enabled /proc/PID/status for %" PRIu64
                           " and its parents, since the switch survives fork and exec. Remove that "
                           "setting, or have the program call",
                           subject->pid);
        else
            fix_add_detail(
                fix, call,
                "Find who sets PR_THP_DISABLE_EXCEPT_ADVISED, in this process or a parent. "
                "Remove that setting, or have the program call");
        fix_add_brief(fix, call, "remove that switch from it or its parent, or have it call");
    }
}

static void clear_the_way(struct fix *fix, const struct subject *subject, unsigned reasons)
{
    struct short_text size = format_size(subject->snapshots->pmd_size);
    if ((reasons & BECAUSE(PROCESS_DISABLED)) || subject_confines_itself(subject, reasons))
        undo_thp_switch(fix, subject, reasons & BECAUSE(PROCESS_DISABLED));
    if (reasons & BECAUSE(NOHUGEPAGE)) {
        fix_add_step(fix, NULL,
                     "Find out why the program or its allocator calls madvise(MADV_NOHUGEPAGE) "
                     "here, and turn that off unless it is needed. The kernel marks thread stacks "
                     "so by itself");
        fix_shorten(fix, "take out that call of madvise, unless the program needs it");
    }
    if (reasons == BECAUSE(UNWRITTEN_SINCE_FORK))
        fix_add_step(fix, NULL,
                     "See that the memory is huge before the fork: huge pages must be allowed, and "
                     "some be free, when the parent first touches it. Linux 6.18 and later can "
                     "also collapse it afterwards");
    if (reasons & BECAUSE(USERFAULTFD))
        fix_add_step(fix, NULL,
                     "Have the program fill whole %s blocks through userfaultfd, or unregister the "
                     "range once it is loaded; khugepaged can then collapse them",
                     size.text);
    if (reasons & BECAUSE(GUARD_REGIONS))
        fix_add_step(fix, NULL,
                     "Have the program leave its guard pages out, or put them only between "
                     "stretches of several whole %s blocks",
                     size.text);
    else if ((reasons & BECAUSE(UNALIGNED)) && subject->mapping->backing == BACKING_ANON) {
        ask_for_whole_blocks(fix, subject);
    } else if (subject_awaits_alignment(subject))
        fix_add_risk(fix,
                     "If the program picks the address itself, that minus the offset must also be "
                     "a multiple of %s.",
                     size.text);
    else if (reasons & BECAUSE(UNALIGNED))
        fix_add_step(fix, NULL,
                     "Have the program map at least %s at a time, with the address and the offset "
                     "both multiples of %s",
                     size.text, size.text);
}

static void fix_by_policy(struct fix *fix, const struct subject *subject, unsigned reasons,
                          uint64_t budget)
{
    const struct runtime *runtime = subject_runtime(subject);
    const struct runtime_setting *setting = subject_setting(subject);
    bool never_asks = setting && setting->none;
    struct policy policy = subject_policy(subject);
    if (!policy.value) {
        fix_add_step(fix, NULL, "Boot a kernel that is built with CONFIG_TRANSPARENT_HUGEPAGE");
        fix->restart = true;
        return;
    }
    bool asks = mapping_has_flag(subject->mapping, "hg");
    bool must_ask = reasons & BECAUSE(THP_OFF) ||
                    (reasons & (BECAUSE(NOT_ADVISED) | BECAUSE(NOHUGEPAGE)) &&
                     strstr(policy.value, "advise")) ||
                    (reasons & BECAUSE(SHMEM_POLICY) && runtime->asks_for_shmem);
    // Its users cannot change how such a runtime maps its memory.
    clear_the_way(fix, subject, never_asks ? reasons & ~BECAUSE(UNALIGNED) : reasons);
    if (reasons & BECAUSE(SHMEM_POLICY))
        allow_shmem(fix, subject, asks || must_ask);
    if ((reasons & BECAUSE(THP_OFF)) && (asks || !never_asks))
        fix_set_knob(fix, subject, policy.knob, "madvise",
                     "allow huge pages for programs that ask for them");
    if (must_ask && !asks)
        runtime_ask(fix, subject, reasons, budget);
    if (fix->is_whole)
        return;
    if (!fix->restart) {
        bool is_file = *subject->mapping->mount_point;
        fix_add_detail(fix, NULL, "Restart it%s: pages that are there already keep their size",
                       is_file ? ", with the file made anew" : "");
        if (is_file)
            fix_add_brief(fix, NULL, "then make the file anew");
        fix->restart = true;
    }
    if (!fix->undo.size)
        fix_add_undo(fix, "Take the change back and restart.");
    add_bloat_risk(fix, subject);
    add_stall_risk(fix, subject, asks || must_ask);
}

static void fix_own_way(struct fix *fix, const struct subject *subject, unsigned reasons,
                        uint64_t budget)
{
    const struct runtime_setting *setting = subject_setting(subject);
    runtime_ask(fix, subject, reasons, budget);
    if ((reasons & BECAUSE(THP_OFF)) && setting && !setting->none && !setting->hugetlb_bytes)
        fix_set_knob(fix, subject, subject_policy(subject).knob, "madvise",
                     "and before that restart, allow huge pages for programs that ask for them");
}

// khugepaged makes a huge page of any allowed block that lacks at most this many pages.
static void offer_less_filling(struct fix *fix, const struct subject *subject)
{
    static const char knob[] = SETTING_THP "khugepaged/max_ptes_none";
    uint64_t pages = settings_number(&subject->snapshots->settings, knob).value;
    if (pages)
        fix->alternative = xasprintf("Write 0 to /sys/kernel/mm/%s. It is %" PRIu64 ", so "
                                     "khugepaged fills up blocks that lack that many pages.",
                                     knob, pages);
}

static void fix_cold(struct fix *fix, const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    if (!runtime_refuse(fix, subject) &&
        (mapping_has_flag(mapping, "hg") || !deploy_unit_switch(fix, subject, "madvise"))) {
        fix_add_step(fix, NULL, "%s, and compare resident memory and speed",
                     mapping_has_flag(mapping, "hg")
                         ? "Restart it without the setting or the madvise call that asks for huge "
                           "pages here"
                         : "Have the program mark this range MADV_NOHUGEPAGE");
        fix->restart = true;
    }
    if (!fix->undo.size)
        fix_add_undo(fix, "Take the change back and restart.");
    if (mapping->backing == BACKING_ANON && !mapping_has_flag(mapping, "ht"))
        offer_less_filling(fix, subject);
    fix_add_risk(fix,
                 "Only the parts that were never touched are saved, and busy memory that loses "
                 "its huge pages too slows down.");
}

// Multi-size THP needs no whole block, and some CPUs cover such a folio with one TLB entry.
static void offer_smaller_size(struct fix *fix, const struct subject *subject)
{
    static const char knob[] = SETTING_THP "hugepages-64kB/enabled";
    const char *value = settings_text(&subject->snapshots->settings, knob);
    if (value && strcmp(value, "always") != 0 && strcmp(value, "inherit") != 0)
        fix->alternative =
            xasprintf("Write \"always\" to /sys/kernel/mm/%s and restart it, for folios of 64K. "
                      "They save faults, and TLB misses on AMD and Arm CPUs, but stay base pages "
                      "in reports. That changes every program on the machine.",
                      knob);
}

void fix_init(struct fix *fix, const struct subject *subject, unsigned reasons,
              uint64_t trial_budget)
{
    *fix = (struct fix){0};
    if (!subject->mapping && reasons == BECAUSE(UNALIGNED)) {
        fix->runtime = "many small mappings";
        ask_for_whole_blocks(fix, subject);
        fix->restart = true;
    }
    if (!subject->mapping || !reasons || reasons & (BECAUSE(UNKNOWN) | BECAUSE(DEVICE)) ||
        fix_code(fix, subject, reasons, trial_budget))
        return;
    const struct runtime *runtime = subject_runtime(subject);
    bool has_asked = reasons & BECAUSE_OF_HISTORY && mapping_has_flag(subject->mapping, "hg");
    bool has_own_way = has_asked ? subject_asks_in_vain(subject) && subject_setting(subject)
                                 : subject_has_own_way(subject);
    fix->runtime = runtime->title;
    fix->caution = reasons & BECAUSE(COLD) ? NULL : runtime->caution;
    if (reasons & BECAUSE(COLD))
        fix_cold(fix, subject);
    else if (reasons & BECAUSE(FILE_BACKED))
        fix_file(fix, subject, reasons, trial_budget);
    else if (has_own_way)
        fix_own_way(fix, subject, reasons, trial_budget);
    else if (reasons & BECAUSE(POPULATED_EARLY))
        fix_populated(fix, subject, trial_budget);
    else if (reasons & BECAUSE(MERGED))
        fix_merged(fix, subject);
    else if (reasons & BECAUSE_OF_HISTORY)
        fix_eligible(fix, subject, reasons, trial_budget);
    else
        fix_by_policy(fix, subject, reasons, trial_budget);
    if (reasons & BECAUSE(UNALIGNED) &&
        !(reasons & (BECAUSE(PROCESS_DISABLED) | BECAUSE(NOHUGEPAGE))) &&
        subject->mapping->backing == BACKING_ANON && !fix->alternative)
        offer_smaller_size(fix, subject);
}
