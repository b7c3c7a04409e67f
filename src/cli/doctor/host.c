// doctor's checks of the machine, its huge pages and its cgroups.
#include "cli/doctor/checks.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"
#include "pagesnoop/pages/huge_text.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pages/tlb_probe.h"
#include "pagesnoop/perf/cpu_model.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

void doctor_check_machine(struct table *table)
{
    struct utsname system = {0};
    uname(&system);
    doctor_add(table, "system", FINDING_INFO,
               table_printf(table, "pagesnoop %s on Linux %s, %s, %s base pages", PAGESNOOP_VERSION,
                            system.release, system.machine,
                            format_size(machine_base_page_size()).text),
               NULL);
    struct cpu_model cpu = cpu_model_read();
    if (*cpu.name)
        doctor_add(table, "cpu", FINDING_INFO,
                   table_printf(table, "%s (family %u, model %u), %s", cpu.name, cpu.family,
                                cpu.model, cpu.virtual_machine ? "virtual machine" : "bare metal"),
                   NULL);
}

static void check_page_size_lookup(struct table *table)
{
    const char *stamped = perf_has(PERF_FEATURE_PAGE_SIZE) ? " for timer samples; the kernel "
                                                             "reports the size for the others"
                                                           : "";
    if (pagemap_can_scan())
        doctor_add(table, "page-size", FINDING_OK,
                   table_printf(table, "looked up with PAGEMAP_SCAN%s", stamped), NULL);
    else
        doctor_add(table, "page-size", FINDING_LIMITED,
                   table_printf(table, "deduced from smaps, and unknown in a partly huge mapping%s",
                                stamped),
                   "use Linux 6.7 or later, which has PAGEMAP_SCAN");

    AUTO_CLOSE int pagemap = pagemap_open(gettid());
    if (pagemap >= 0 && pagemap_frame(pagemap, (uintptr_t)&pagemap) &&
        !access("/proc/kpageflags", R_OK))
        doctor_add(table, "folio-size", FINDING_OK, "read from /proc/kpageflags", NULL);
    else
        doctor_add(table, "folio-size", FINDING_LIMITED, "unknown without page frame numbers",
                   "run as root to use --by folio-size");
}

// The size in a name such as PREFIX "hugepages-64kB/" LEAF, or 0 for any other name.
static uint64_t size_in_name(const char *name, const char *prefix, const char *leaf)
{
    AUTO_FREE char *start = xasprintf("%shugepages-", prefix);
    if (!starts_with(name, start))
        return 0;
    char *rest = NULL;
    uint64_t size = strtoull(name + strlen(start), &rest, 10) * KIB;
    return !strncmp(rest, "kB/", 3) && !strcmp(rest + 3, leaf) ? size : 0;
}

static void check_thp(struct table *table, const struct settings *settings)
{
    uint64_t size = machine_pmd_size();
    const struct setting_history *anon = settings_thp_policy(settings, size, "enabled");
    const struct setting_history *shmem = settings_thp_policy(settings, size, "shmem_enabled");
    if (!anon) {
        doctor_add(table, "thp", FINDING_LIMITED, "this kernel has no transparent huge pages",
                   "use hugetlb, or a kernel with CONFIG_TRANSPARENT_HUGEPAGE");
        return;
    }
    bool off = !strcmp(anon->last, "never");
    doctor_add(
        table, "thp", off ? FINDING_LIMITED : FINDING_OK,
        table_printf(table, "%s pages: enabled %s, defrag %s, shmem %s", format_size(size).text,
                     anon->last, settings_text(settings, SETTING_THP "defrag") ?: "unknown",
                     shmem ? shmem->last : "unknown"),
        off ? table_printf(table, "echo madvise | sudo tee /sys/kernel/mm/%s", anon->name) : NULL);
}

static void check_smaller_thp(struct table *table, const struct settings *settings)
{
    AUTO_BUFFER struct buffer enabled = {0};
    bool offered = false;
    for (uint64_t size = machine_base_page_size(); size < machine_pmd_size(); size *= 2) {
        AUTO_FREE char *name = xasprintf(SETTING_THP "hugepages-%" PRIu64 "kB/enabled", size / KIB);
        if (!settings_text(settings, name))
            continue;
        offered = true;
        const struct setting_history *policy = settings_thp_policy(settings, size, "enabled");
        if (policy && strcmp(policy->last, "never") != 0)
            buffer_printf(&enabled, "%s%s %s", enabled.size ? ", " : "", format_size(size).text,
                          policy->last);
    }
    doctor_add(table, "mthp", FINDING_INFO,
               enabled.size ? buffer_text(&enabled)
               : offered    ? "every smaller size is off"
                            : "this kernel has no smaller sizes",
               NULL);
}

static void check_pools(struct table *table, const struct settings *settings)
{
    uint64_t sizes = 0;
    VECTOR_FOR_EACH(entry, &settings->entries)
        sizes |= size_in_name(entry->name, SETTING_POOLS, "nr_hugepages");
    if (!sizes)
        doctor_add(table, "hugetlb", FINDING_INFO, "this kernel has no pools", NULL);
    for (; sizes; sizes &= sizes - 1) {
        struct hugetlb_pool pool;
        if (settings_pool(settings, sizes & -sizes, &pool))
            doctor_add(table, table_printf(table, "hugetlb/%s", format_size(pool.page_size).text),
                       FINDING_INFO,
                       table_printf(table, "%s in the pool, %s available",
                                    format_count(pool.total).text,
                                    format_count(pool.available).text),
                       NULL);
    }
}

static void check_tlb(struct table *table)
{
    static const char *const sentences[] = {
        [TLB_ENTRY_UNKNOWN] = "unknown whether a huge page gets a large TLB entry: the timing is "
                              "not clear",
        [TLB_ENTRY_LARGE] = "a huge page gets a large TLB entry, so the full gain can be had",
        [TLB_ENTRY_SMALL] = "a huge page gets only small TLB entries, as under a host with base "
                            "pages, so it shortens page walks but saves no misses, and gains less",
    };
    struct tlb_timing timing = tlb_measure();
    enum tlb_entry entry = tlb_judge(timing);
    if (timing.huge <= 0) {
        doctor_add(table, "tlb", FINDING_INFO, "unknown: no huge page could be had to time", NULL);
        return;
    }
    doctor_add(table, "tlb",
               entry == TLB_ENTRY_LARGE   ? FINDING_OK
               : entry == TLB_ENTRY_SMALL ? FINDING_LIMITED
                                          : FINDING_INFO,
               table_printf(table, "%s (a load: %.1f ns, %.1f on base pages, %.1f with no miss)",
                            sentences[entry], timing.huge, timing.base, timing.packed),
               entry == TLB_ENTRY_SMALL ? "have the host back this guest with huge pages" : NULL);
}

void doctor_check_memory(struct table *table)
{
    AUTO_SETTINGS struct settings settings = {0};
    thp_settings_read(&settings);
    check_page_size_lookup(table);
    check_thp(table, &settings);
    check_smaller_thp(table, &settings);
    check_pools(table, &settings);
    check_tlb(table);
}

void doctor_check_text(struct table *table)
{
    const char *directory = getenv("TMPDIR") ?: "/var/tmp";
    enum text_support support = TEXT_UNKNOWN;
    AUTO_ERROR struct error *error = huge_text_try(directory, &support);
    if (error)
        doctor_add(table, "huge-text", FINDING_INFO,
                   table_printf(table, "not tried: %s", error->message), NULL);
    else if (support == TEXT_ALLOWED)
        doctor_add(table, "huge-text", FINDING_OK,
                   table_printf(table, "code in a file in %s went onto a huge page", directory),
                   NULL);
    else
        doctor_add(
            table, "huge-text", FINDING_LIMITED,
            table_printf(table, "the kernel refuses huge pages for code in a file in %s",
                         directory),
            "use a kernel with CONFIG_READ_ONLY_THP_FOR_FS, or a recent one with ext4 or XFS");
}

void doctor_check_cgroups(struct table *table)
{
    struct cgroup_hierarchy hierarchy = {0};
    AUTO_ERROR struct error *error = cgroup_hierarchy_init(&hierarchy);
    if (error) {
        doctor_add(table, "cgroups", FINDING_LIMITED, error->message, error->hint);
        return;
    }
    AUTO_FREE char *own = cgroup_of_task(&hierarchy, getpid());
    bool tagged = perf_has(PERF_FEATURE_CGROUP);
    doctor_add(table, "cgroups", tagged ? FINDING_OK : FINDING_LIMITED,
               table_printf(table, "v%d at %s; pagesnoop runs in %s%s", hierarchy.version,
                            hierarchy.mount, own ?: "an unknown cgroup",
                            tagged ? "" : "; samples carry no cgroup"),
               tagged ? NULL : "use Linux 5.7 or later, with CONFIG_CGROUP_PERF");
    cgroup_hierarchy_deinit(&hierarchy);
}
