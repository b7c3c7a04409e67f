// doctor's checks of sources, permissions and PMUs. They open events but sample no other process,
// except where IBS cannot follow a task.
#include "cli/doctor/checks.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/perf/access.h"
#include "pagesnoop/perf/counter_page.h"
#include "pagesnoop/perf/ring.h"

#include "pagesnoop/source/architecture.h"
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

static unsigned online_cpu_count(void)
{
    struct cpu_list cpus = {0};
    error_destroy(machine_online_cpus(&cpus));
    return (unsigned)max_u64(cpu_list_count(&cpus), 1);
}

static struct error *open_dummy(enum perf_scope scope, int *fd)
{
    struct perf_event_attr attr;
    perf_attr_init_sideband(&attr, scope);
    struct perf_target where = {.scope = scope, .cpu = sched_getcpu()};
    *fd = perf_open(&attr, &where, -1);
    return *fd < 0 ? perf_open_error(errno, &attr, &where, "an event") : NULL;
}

// Locks about as much memory as the smallest rings of all CPUs would.
static struct error *try_smallest_rings(void)
{
    AUTO_CLOSE int fd = -1;
    AUTO_ERROR struct error *refusal = open_dummy(SCOPE_TASK, &fd);
    struct ring ring = {0};
    if (!refusal) // which each source reports for itself
        TRY(ring_map(&ring, fd, (size_t)1 << log2_u64(2 * online_cpu_count() - 1)));
    ring_unmap(&ring);
    return NULL;
}

#define LOCKED_MEMORY_FIX \
    "raise `ulimit -l` or kernel.perf_event_mlock_kb, stop other profilers, or grant CAP_IPC_LOCK"

static bool check_source(struct table *table, const struct source *source, bool rings_fit)
{
    AUTO_FREE char *check = xasprintf("source/%s", source->name);
    struct sampling_plan plan;
    AUTO_ERROR struct error *error =
        sampling_plan_init(&plan, &(struct sampling_options){.source = source}, SCOPE_TASK);
    if (error) {
        doctor_add(table, check, FINDING_UNUSABLE, error->message, error->hint);
        return false;
    }
    AUTO_FREE char *detail =
        xasprintf("%s%s%s", source->summary, plan.caveat ? "; " : "", plan.caveat ?: "");
    sampling_plan_deinit(&plan);
    if (rings_fit)
        doctor_add(table, check, FINDING_USABLE, detail, NULL);
    else
        doctor_add(table, check, FINDING_UNUSABLE, "too little locked memory for the rings",
                   LOCKED_MEMORY_FIX);
    return rings_fit;
}

// Returns whether auto may choose the timer.
static bool check_calibration(struct table *table)
{
    const struct calibration *calibration;
    error_destroy(native_calibration(&calibration)); // the timer's own row has it
    if (calibration)
        doctor_add(table, "calibration", calibration->is_clear ? FINDING_OK : FINDING_LIMITED,
                   calibration->text,
                   calibration->is_clear ? NULL
                                         : "auto passes over the timer: try it with `pagesnoop "
                                           "doctor --selftest`, and choose it with --source timer");
    return !calibration || calibration->is_clear;
}

unsigned doctor_check_sources(struct table *table, const struct source **chosen)
{
    AUTO_ERROR struct error *ring_error = try_smallest_rings();
    unsigned usable = 0;
    for (size_t i = 0; sources[i]; i++)
        if (check_source(table, sources[i], !ring_error))
            usable |= 1U << i;
    bool trusts_timer = check_calibration(table);
    *chosen = NULL;
    for (size_t i = 0; sources[i] && !*chosen; i++)
        if (usable >> i & 1 && (trusts_timer || sources[i] != &source_timer))
            *chosen = sources[i];
    return usable;
}

static void check_privilege(struct table *table, const struct perf_access *access)
{
    if (!access->has_perf) {
        doctor_add(table, "paranoid", FINDING_LIMITED, "kernel.perf_event_paranoid is missing",
                   "use a kernel with CONFIG_PERF_EVENTS");
        return;
    }
    int level = access->paranoid;
    const char *allowed = level > 2    ? "nothing on Debian and Ubuntu kernels"
                          : level == 2 ? "their own processes in user mode"
                          : level == 1 ? "their own processes"
                                       : "every CPU and cgroup";
    doctor_add(table, "paranoid", FINDING_INFO,
               table_printf(table, "level %d: ordinary users may sample %s", level, allowed), NULL);

    const char *held = access->cap_sys_admin ? "CAP_SYS_ADMIN"
                       : access->cap_perfmon ? "CAP_PERFMON"
                                             : "neither CAP_PERFMON nor CAP_SYS_ADMIN";
    bool in_vain = access->in_user_namespace && (access->cap_sys_admin || access->cap_perfmon);
    doctor_add(table, "capabilities", FINDING_INFO,
               table_printf(table, "%s%s", held,
                            in_vain ? ", but in a user namespace, where it does not count" : ""),
               NULL);
}

static void check_seccomp(struct table *table, const struct perf_access *access)
{
    AUTO_CLOSE int fd = -1;
    AUTO_ERROR struct error *error = access->seccomp ? open_dummy(SCOPE_TASK, &fd) : NULL;
    if (error && strstr(error->message, "seccomp"))
        doctor_add(table, "seccomp", FINDING_LIMITED, "a filter forbids perf_event_open",
                   error->hint);
    else
        doctor_add(table, "seccomp", FINDING_OK,
                   access->seccomp ? "a filter lets perf_event_open pass" : "no filter", NULL);
}

static void check_whole_cpus(struct table *table)
{
    AUTO_CLOSE int fd = -1;
    AUTO_ERROR struct error *error = open_dummy(SCOPE_CPU, &fd);
    if (error)
        doctor_add(table, "system-wide", FINDING_LIMITED,
                   "--all-cpus and --cgroup are not permitted", error->hint);
    else
        doctor_add(table, "system-wide", FINDING_OK, "--all-cpus and --cgroup are permitted", NULL);
}

static void check_locked_memory(struct table *table, const struct perf_access *access)
{
    struct rlimit limit = {0};
    int64_t allowance = 0;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    file_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_mlock_kb", &allowance);
    if ((access->cap_ipc_lock && !access->in_user_namespace) || access->paranoid < 0 ||
        limit.rlim_cur == RLIM_INFINITY) {
        doctor_add(table, "locked-memory", FINDING_OK, "rings may be of any size", NULL);
        return;
    }
    uint64_t page_size = machine_base_page_size();
    uint64_t pages = ((uint64_t)allowance * KIB + limit.rlim_cur / online_cpu_count()) / page_size;
    uint64_t largest = pages > 1 ? page_size << log2_u64(pages - 1) : 0;
    bool tight = largest < 256 * KIB;
    doctor_add(table, "locked-memory", tight ? FINDING_LIMITED : FINDING_OK,
               table_printf(
                   table, "rings of up to %s a CPU (perf_event_mlock_kb %" PRId64 ", ulimit -l %s)",
                   format_size(largest).text, allowance, format_size(limit.rlim_cur).text),
               tight ? LOCKED_MEMORY_FIX : NULL);
}

static void check_sample_rate(struct table *table, const struct perf_access *access)
{
    if (!access->max_sample_rate)
        return;
    bool low = access->max_sample_rate < 4000;
    doctor_add(table, "sample-rate", low ? FINDING_LIMITED : FINDING_OK,
               table_printf(table, "at most %s Hz", format_count(access->max_sample_rate).text),
               low ? "sudo sysctl kernel.perf_event_max_sample_rate=25000" : NULL);
}

void doctor_check_access(struct table *table)
{
    struct perf_access access;
    perf_access_read(&access);
    check_privilege(table, &access);
    check_seccomp(table, &access);
    check_whole_cpus(table);
    check_locked_memory(table, &access);
    check_sample_rate(table, &access);
}

static void check_pmu(struct table *table, const char *name, const char *check)
{
    AUTO_PMU struct pmu pmu;
    if (!pmu_open(&pmu, name))
        return;
    if (pmu_needs_subject(&pmu)) {
        doctor_add(table, check, FINDING_INFO, "counts only what is attached to it", NULL);
        return;
    }
    struct counter_page page;
    AUTO_ERROR struct error *error = counter_page_probe(&pmu, &page);
    if (error) {
        // IBS, for one, only samples.
        bool cannot_count = error->errnum == EINVAL || error->errnum == EOPNOTSUPP;
        doctor_add(table, check, FINDING_INFO,
                   cannot_count ? "offers no plain counting event" : error->message, NULL);
        return;
    }
    doctor_add(table, check, FINDING_OK,
               table_printf(
                   table, "header page mapped: %suser-space counter reads, %s, %sclock conversion",
                   page.user_reads ? "" : "no ",
                   page.counter_width ? table_printf(table, "%u-bit counters", page.counter_width)
                                      : "no counter width",
                   page.clock_conversion ? "" : "no "),
               NULL);
}

// Servers have dozens of PMUs that differ only in a final number.
static bool are_twins(const char *a, const char *b)
{
    const char *number = strrchr(a, '_');
    size_t stem = number ? (size_t)(number - a) + 1 : 0;
    return stem && !strncmp(a, b, stem) && !a[stem + strspn(a + stem, "0123456789")] &&
           !b[stem + strspn(b + stem, "0123456789")];
}

void doctor_check_pmus(struct table *table)
{
    pmu_names names = {0};
    pmu_list(&names);
    for (size_t i = 0; i < names.count; i++)
        if (!i || !are_twins(names.items[i - 1], names.items[i]))
            check_pmu(table, names.items[i], table_printf(table, "pmu/%s", names.items[i]));
    VECTOR_FREE_ALL(&names);
}
