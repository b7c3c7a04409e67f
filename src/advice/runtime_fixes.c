#include "advice/runtime_fixes.h"

#include "advice/deployment.h"
#include "pagesnoop/advice/waste.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/runtime/recognition.h"

#include <inttypes.h>
#include <string.h>

static void grow_pool(struct fix *fix, const struct subject *subject,
                      const struct hugetlb_pool *pool, uint64_t need)
{
    const struct settings *settings = &subject->snapshots->settings;
    uint64_t more = need - pool->available;
    uint64_t total = pool->total + more;
    bool is_default = settings_number(settings, "meminfo/Hugepagesize").value == pool->page_size;
    AUTO_FREE char *command =
        is_default ? xasprintf("sysctl -w vm.nr_hugepages=%" PRIu64, total)
                   : xasprintf("echo %" PRIu64 " > /sys/kernel/mm/hugepages/hugepages-%" PRIu64
                               "kB/nr_hugepages",
                               total, pool->page_size / KIB);
    fix_add_step(fix, command, "As root, add %s pages to the hugetlb pool%s",
                 format_count(more).text,
                 is_default ? ", and put the same in /etc/sysctl.d for the next boot" : "");
    fix_shorten(fix, "as root, at each boot");
    fix_add_undo(fix, "Set the pool back to %" PRIu64 " pages.", pool->total);
    struct optional available = settings_number(settings, "meminfo/MemAvailable");
    AUTO_FREE char *room = xasprintf(" (%s is available)", format_size(available.value).text);
    fix_add_risk(fix,
                 "The pool takes %s from everything else%s, and fragmented memory may yield fewer "
                 "pages: check HugePages_Free in /proc/meminfo before the restart.",
                 format_size(more * pool->page_size).text, available.known ? room : "");
}

// Adds the steps that give it its hugetlb pages. False if the kernel has none.
static bool provide_pool(struct fix *fix, const struct subject *subject,
                         const struct runtime_setting *setting)
{
    const struct settings *settings = &subject->snapshots->settings;
    uint64_t need = subject_hugetlb_need(subject);
    struct hugetlb_pool pool;
    if (!settings_pool(settings, subject->snapshots->pmd_size, &pool)) {
        fix_add_step(fix, NULL, "Boot a kernel that is built with CONFIG_HUGETLBFS");
        fix->restart = true;
        return false;
    }
    if (need > pool.available)
        grow_pool(fix, subject, &pool, need);
    deploy_hugetlb_limit(fix, subject, need);
    if (setting->hugetlbfs) {
        AUTO_FREE char *mount = xasprintf(
            "mkdir -p %s && mount -t hugetlbfs -o mode=1777,pagesize=%" PRIu64 "M none %s",
            setting->hugetlbfs, pool.page_size / MIB, setting->hugetlbfs);
        fix_add_step(fix, mount,
                     "It never asks for transparent huge pages, but can take hugetlb ones. As "
                     "root, mount a file system for them where it sees it");
        fix_shorten(fix, "as root");
    }
    if (setting->page_size_option.name &&
        settings_number(settings, "meminfo/Hugepagesize").value != pool.page_size) {
        AUTO_FREE char *option = xasprintf("%s%" PRIu64 "%s", setting->page_size_option.name,
                                           pool.page_size / KIB, setting->page_size_option.unit);
        fix_add_step(fix, option, "The machine's default size is another, so configure it with");
    }
    return true;
}

// A policy does nothing for memory that has another obstacle.
static bool policy_would_help(const struct subject *subject)
{
    struct policy policy = subject_policy(subject);
    unsigned defeating = BECAUSE(NOHUGEPAGE) | BECAUSE(PROCESS_DISABLED) | BECAUSE(UNALIGNED) |
                         BECAUSE(USERFAULTFD) | BECAUSE(GUARD_REGIONS);
    return policy.knob && strcmp(policy.value, "always") != 0 &&
           !(subject_reasons(subject) & defeating);
}

static void offer_policy(struct fix *fix, const struct subject *subject)
{
    struct policy policy = subject_policy(subject);
    if (policy_would_help(subject))
        fix->alternative = xasprintf(
            "If you cannot change the code, write \"%s\" to /sys/kernel/mm/%s and restart it. That "
            "changes every program on the machine.",
            subject->mapping->backing == BACKING_ANON ? "always" : "within_size", policy.knob);
}

// madvise takes only the start of a page.
static void ask_for_static(struct fix *fix, const struct subject *subject)
{
    static const char identifier[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:";
    const char *name = subject->variable ? subject->variable->name : "";
    int length = (int)strspn(name, identifier);
    if (!length || (name[length] && name[length] != '.')) { // a local static is numbered
        name = "array";
        length = (int)strlen(name);
    }
    AUTO_FREE char *call = xasprintf(
        "madvise((void *)((uintptr_t)&%.*s & -%" PRIu64 "UL), sizeof %.*s, MADV_HUGEPAGE)", length,
        name, subject->snapshots->base_page_size, length, name);
    fix_add_step(fix, call, "Before %s%s is first touched, call",
                 subject->variable ? "the variable " : "each large array",
                 subject->variable ? subject->variable->name : "");
    fix_shorten(fix, "before its first use");
    offer_policy(fix, subject);
}

static void ask_in_code(struct fix *fix, const struct subject *subject)
{
    fix_add_step(fix, "madvise(address, length, MADV_HUGEPAGE)",
                 "Find the code that maps it, and there, before the first touch, call");
    fix_shorten(fix, "where the program maps it");
    offer_policy(fix, subject);
}

// What is left where no setting serves: a collapse from outside, and last the machine's policy.
static void do_without(struct fix *fix, const struct subject *subject, unsigned reasons,
                       uint64_t budget)
{
    const struct runtime *runtime = subject_runtime(subject);
    unsigned cleared =
        subject_thp_disabler(subject)->disables_thp.who ? BECAUSE(PROCESS_DISABLED) : 0;
    fix->is_whole = true;
    if (runtime->has_own_way || !subject_can_collapse(subject, reasons & ~cleared))
        return;
    struct subject later = *subject;
    later.has_exited |= reasons & cleared;
    AUTO_FREE char *command = budget_command(
        "promote", &later,
        budget ?: align_up(subject->process->resident, subject->snapshots->pmd_size));
    fix_add_detail(fix, command,
                   "%s root, collapse its hot blocks, for as long as this process lives",
                   reasons & cleared ? "Restart it. Then as" : "As");
    if (reasons & cleared)
        fix_add_brief(fix, command, "after each start");
    fix_add_undo(fix, "Collapsed blocks stay huge until it frees them or restarts.");
    fix->restart = reasons & cleared;
    if (!policy_would_help(subject) || subject->mapping->backing != BACKING_ANON)
        return;
    size_t harmless = fix->brief.count;
    fix_add_detail(fix, NULL,
                   "Stop here, unless it must have them at every start. Then only a change to the "
                   "whole machine is left, and a restart after it");
    fix_set_knob(fix, subject, SETTING_THP "khugepaged/max_ptes_none", "0",
                 "keep khugepaged from refilling memory that programs have given back");
    if (runtime->reads_first)
        fix_set_knob(fix, subject, SETTING_THP "use_zero_page", "0",
                     "let a block that is read before it is written get a huge page");
    fix_set_knob(fix, subject, subject_policy(subject).knob, "always",
                 "give huge pages to programs that do not ask");
    fix_cut_brief(fix, harmless);
    fix_add_risk(fix,
                 "That changes every program on the machine: small and sparse heaps grow, and "
                 "servers that fork, such as Redis, can stall.%s",
                 runtime->reads_first ? " Memory that is only ever read starts to take up room."
                                      : "");
}

// Whether the runtime has asked for huge pages in other memory of the process.
static bool has_asked_elsewhere(const struct subject *subject, const struct runtime *runtime)
{
    VECTOR_FOR_EACH(
        range, &snapshot_index_process(subject->snapshots, subject->mapping->process)->mappings) {
        struct subject other = {subject->snapshots, subject->pid, subject->process,
                                .mapping = range->mapping};
        if (range->mapping->backing == subject->mapping->backing &&
            mapping_has_flag(range->mapping, "hg") && subject_runtime(&other) == runtime)
            return true;
    }
    return false;
}

static bool is_configured(const struct subject *subject, const struct runtime_setting *setting)
{
    for (size_t i = 0; i < MOST_ASSIGNMENTS && setting->environment[i].variable; i++) {
        AUTO_FREE char *lacking = configured_lacks(subject->process, &setting->environment[i]);
        if (*lacking)
            return false;
    }
    return setting->environment[0].variable || configured_has_options(subject->process, setting);
}

// Its memory shows that better than its environment, unless others advise that memory too.
static bool is_in_effect(const struct subject *subject, const struct runtime_setting *setting)
{
    const struct runtime *runtime = subject_runtime(subject);
    bool needs_more = subject->mapping->layout == LAYOUT_MALLOC_ARENA ||
                      subject->mapping->layout == LAYOUT_PYTHON;
    if (setting->hugetlb_bytes || needs_more ||
        (runtime->others_advise_too && configured_is_known(subject->process) &&
         !is_configured(subject, setting)))
        return false;
    return has_asked_elsewhere(subject, runtime);
}

static void apply(struct fix *fix, const struct subject *subject,
                  const struct runtime_setting *setting)
{
    if (setting->place && !configured_has_options(subject->process, setting))
        for (size_t i = 0; i < ARRAY_SIZE(setting->options) && setting->options[i]; i++)
            fix_add_step(fix, setting->options[i], "%s", i ? "And" : setting->place);
    deploy_environment(fix, subject, setting);
    fix->is_setting = true;
    if (setting->undo)
        fix_add_undo(fix, "%s", setting->undo);
    if (setting->risk)
        fix_add_risk(fix, "%s", setting->risk);
}

void runtime_ask(struct fix *fix, const struct subject *subject, unsigned reasons, uint64_t budget)
{
    const struct runtime *runtime = subject_runtime(subject);
    const struct runtime_setting *setting = subject_setting(subject);
    if (!setting) {
        (runtime == &runtime_static ? ask_for_static : ask_in_code)(fix, subject);
        return;
    }
    if (setting->none) {
        fix_add_step(fix, NULL, "No setting exists: %s", setting->none);
        if (!setting->fits && !runtime->has_own_way) // the reason changes nothing for its user
            fix_shorten(fix, "%s has no setting for it", runtime->title);
        do_without(fix, subject, reasons, budget);
        return;
    }
    // With one of these in the way, a setting that is there has not failed.
    unsigned blocking = BECAUSE(THP_OFF) | BECAUSE(SHMEM_POLICY) | BECAUSE(PROCESS_DISABLED) |
                        BECAUSE(HUGETLB_POOL);
    bool may_have_failed = !(reasons & (setting->hugetlb_bytes ? BECAUSE(HUGETLB_POOL) : blocking));
    if (may_have_failed && is_in_effect(subject, setting)) {
        fix_add_detail(fix, NULL,
                       "The setting of %s is in effect, but does not reach this memory, which "
                       "something else may have mapped",
                       runtime->title);
        ask_in_code(fix, subject);
    } else if (may_have_failed && is_configured(subject, setting)) {
        fix_add_step(fix, NULL,
                     "It was started with the setting of %s, and that had no effect here. The "
                     "cause is not known%s%s",
                     runtime->title, setting->failure ? ", but " : "", setting->failure ?: "");
        fix_shorten(fix, "the setting of %s is there, but had no effect%s%s", runtime->title,
                    setting->failure ? ": " : "", setting->failure ?: "");
        do_without(fix, subject, reasons, budget);
    } else if (!setting->hugetlb_bytes) {
        apply(fix, subject, setting);
    } else if (provide_pool(fix, subject, setting)) {
        apply(fix, subject, setting);
        fix_add_detail(fix, NULL, "When it %s, it takes %s pages of %s from the pool",
                       fix->restart ? "starts" : "is restarted",
                       format_count(subject_hugetlb_need(subject)).text,
                       format_size(subject->snapshots->pmd_size).text);
        fix->restart = true;
    }
}

const struct assignment *subject_request(const struct subject *subject)
{
    const struct runtime_setting *setting = subject_setting(subject);
    if (!mapping_has_flag(subject->mapping, "hg") || !setting || setting->hugetlb_bytes)
        return NULL;
    for (size_t i = MOST_ASSIGNMENTS; i--;) {
        const struct assignment *assignment = &setting->environment[i];
        if (!assignment->variable)
            continue;
        AUTO_FREE char *lacking = configured_lacks(subject->process, assignment);
        return !*lacking || !configured_is_known(subject->process) ? assignment : NULL;
    }
    return NULL;
}

bool runtime_refuse(struct fix *fix, const struct subject *subject)
{
    const struct runtime_setting *refusal = &subject_runtime(subject)->refusal;
    const struct assignment *request = subject_request(subject);
    bool is_always = subject_has_policy(subject, "always");
    if (request && !is_always && *request->value == '-') {
        fix_add_step(fix, request->value, "Restart it without");
    } else if (request && !is_always) {
        AUTO_FREE char *variable = assignment_variable(request, subject->process->runtimes);
        AUTO_FREE char *literal = xasprintf("%s=%s", variable, request->value);
        fix_add_step(fix, literal, "Restart it without");
    } else if ((refusal->environment[0].variable || (refusal->place && is_always)) &&
               !is_configured(subject, refusal)) {
        apply(fix, subject, refusal);
    } else {
        return false;
    }
    return fix->restart = true;
}
