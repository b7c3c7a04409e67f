#include "pagesnoop/actions/machine_survey.h"

#include "actions/pool_survey.h"
#include "pagesnoop/actions/survey.h"
#include "pagesnoop/advice/waste.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/census.h"
#include "pagesnoop/pages/memory_scan.h"

// Every process gives its totals, which is cheap. Mappings are read only of those that have huge
// pages, and of a few large ones in each service, for its reason.
enum {
    WITNESSES = 3
};

struct member {
    pid_t pid;
    size_t service;
    struct share share;
};

struct tour {
    struct machine_usage *usage;
    VECTOR(struct member) members;
    struct map by_name;    // to 1 + a service's index
    struct map service_of; // by pid
    struct map minor;
    struct survey survey;
};

// Systemd keeps its units in a hierarchy of their own under cgroup v1.
static size_t find_service(struct tour *tour, pid_t pid)
{
    bool version1;
    AUTO_FREE char *text = proc_read(pid, "cgroup");
    AUTO_FREE char *path = cgroup_membership(text, "name=systemd", &version1)
                               ?: cgroup_membership(text, "memory", &version1) ?: xstrdup("/");
    cgroup_cut_to_service(path);
    uint64_t *index = &map_slot(&tour->by_name, hash_text(path), strlen(path))->number;
    if (!*index) {
        VECTOR_PUSH(&tour->usage->services, (struct service_usage){.cgroup = TAKE(path)});
        *index = tour->usage->services.count;
    }
    return *index - 1;
}

static void add_member(struct tour *tour, pid_t pid)
{
    struct share share = share_read(pid);
    struct footprint footprint = {.tid = pid};
    // A kernel thread has no memory, and an exited main thread shows none.
    if (!share.is_known && !footprint_read(pid, &footprint))
        return;
    if (!share.is_known && !(share = share_read(footprint.tid)).is_known) {
        tour->usage->unreadable += footprint_read(pid, &footprint);
        return;
    }
    VECTOR_PUSH(&tour->members, (struct member){pid, find_service(tour, footprint.tid), share});
}

DEFINE_ORDER(largest_first, struct member,
             COMPARE(b->share.proportional, a->share.proportional) ?: COMPARE(a->pid, b->pid))

static void read_mappings(struct tour *tour)
{
    pid_vector chosen = {0};
    VECTOR_SORT(&tour->members, largest_first);
    VECTOR_FOR_EACH(member, &tour->members) {
        struct service_usage *service = &tour->usage->services.items[member->service];
        struct task_stat stat = {0};
        if (!service->processes++) {
            task_stat_read(member->pid, 0, &stat);
            service->pid = (uint64_t)member->pid;
            service->comm = xstrdup(stat.comm);
        }
        map_slot(&tour->service_of, member->pid, 0)->number = member->service;
        bool is_witness =
            service->processes <= WITNESSES && member->share.proportional >= machine_pmd_size();
        if (!is_witness)
            map_slot(&tour->minor, member->pid, 0);
        if (is_witness || member->share.has_huge)
            VECTOR_PUSH(&chosen, member->pid);
    }
    survey_init(&tour->survey);
    tour->survey.minor = &tour->minor;
    error_destroy(survey_add(&tour->survey, &chosen, 0, NULL));
    VECTOR_FREE(&chosen);
    // A process may have grown since it gave its total, which must fit its mappings.
    VECTOR_FOR_EACH(member, &tour->members)
        tour->usage->services.items[member->service].bytes[PAGE_KIND_BASE] +=
            map_number(&tour->survey.shares, member->pid, 0) ?: member->share.proportional;
}

static struct service_usage *service_of(const struct tour *tour, uint64_t pid)
{
    return &tour->usage->services.items[map_number(&tour->service_of, pid, 0)];
}

// `votes` has the bytes for each pair of a service and reasons.
static void add_mapping(struct tour *tour, const struct mapping_usage *item, struct map *votes)
{
    const struct mapping_snapshot *mapping = item->subject.mapping;
    struct service_usage *service = service_of(tour, mapping->process);
    double part = (double)map_number(&tour->survey.proportional, mapping->process, mapping->start) /
                  (double)mapping->resident;
    uint64_t huge =
        min_u64(saturate_u64(part * (double)item->huge), service->bytes[PAGE_KIND_BASE]);
    service->bytes[PAGE_KIND_BASE] -= huge;
    service->bytes[PAGE_KIND_THP] += huge;
    uint64_t zeros = saturate_u64(part * (double)item->zero_bytes.value);
    service->zero_bytes += zeros;
    if (zeros && !mapping->shared && !subject_wrote_its_zeros(&item->subject))
        service->wasted += zeros;
    if (!item->zero_bytes.known && mapping->backing != BACKING_FILE)
        service->unsearched += huge;
    if (item->small < machine_pmd_size() || map_find(&tour->minor, mapping->process, 0))
        return;
    uint64_t bytes = map_slot(votes, (uintptr_t)service, item->reasons)->number += item->small;
    if (bytes >= map_number(votes, (uintptr_t)service, service->reasons))
        service->reasons = item->reasons;
}

static void add_transparent(struct tour *tour)
{
    AUTO_MEMORY_USAGE struct memory_usage usage;
    AUTO(map_deinit) struct map votes = {0};
    memory_usage_init(&usage, &tour->survey.snapshots, NULL);
    VECTOR_FOR_EACH(item, &usage.mappings)
        if (item->huge_kind == PAGE_KIND_THP && item->small + item->huge)
            add_mapping(tour, item, &votes);
}

static bool list_hugetlb_pages(const struct mapping_snapshot *mapping, struct page_union *pages)
{
    return mapping_has_flag(mapping, "ht") && survey_list_pages(mapping, pages);
}

// The kernel gives no shares of hugetlb pages.
static void add_hugetlb(struct tour *tour)
{
    AUTO_MEMORY_USAGE struct memory_usage usage;
    AUTO(map_deinit) struct map inherited = {0};
    memory_usage_init(&usage, &tour->survey.snapshots, list_hugetlb_pages);
    VECTOR_FOR_EACH(item, &usage.mappings) {
        const struct mapping_snapshot *mapping = item->subject.mapping;
        if (item->huge_kind != PAGE_KIND_HUGETLB)
            continue;
        uint64_t bytes = item->huge;
        if (!mapping->shared) {
            uint64_t *counted = &map_slot(&inherited, mapping->inode, mapping->start)->number;
            bytes -= min_u64(bytes, min_u64(*counted, mapping->multiply_mapped));
            *counted = max_u64(*counted, mapping->multiply_mapped);
        }
        struct service_usage *service = service_of(tour, mapping->process);
        service->bytes[PAGE_KIND_HUGETLB] += bytes;
        pools_add_mapped(tour->usage, item->huge_size, service->cgroup, bytes);
    }
}

DEFINE_ORDER(most_resident_first, struct service_usage,
             COMPARE(service_resident(b), service_resident(a)) ?: strcmp(a->cgroup, b->cgroup))

void survey_services(struct machine_usage *usage, const pid_vector *pids)
{
    struct tour tour = {.usage = usage};
    VECTOR_FOR_EACH(pid, pids)
        if (*pid != getpid())
            add_member(&tour, *pid);
    read_mappings(&tour);
    add_transparent(&tour);
    add_hugetlb(&tour);
    pools_settle(usage, &tour.survey.snapshots);
    VECTOR_SORT(&usage->services, most_resident_first);
    VECTOR_FOR_EACH(service, &usage->services)
        service_usage_add(&usage->total, service);
    const struct setting_history *policy =
        settings_thp_policy(&tour.survey.snapshots.settings, machine_pmd_size(), "enabled");
    usage->thp_policy = policy ? xstrdup(policy->last) : NULL;
    survey_deinit(&tour.survey);
    map_deinit(&tour.minor);
    map_deinit(&tour.service_of);
    map_deinit(&tour.by_name);
    VECTOR_FREE(&tour.members);
}

// Neither another PID namespace nor a /proc with hidepid shows the kernel's first thread.
static bool sees_all_processes(void)
{
    struct task_stat stat;
    return task_stat_read(2, 0, &stat) && !stat.virtual_size && !strcmp(stat.comm, "kthreadd");
}

void survey_machine(struct machine_usage *usage)
{
    pid_vector pids = {0};
    tasks_list_processes(&pids);
    usage->is_partial = !sees_all_processes();
    pools_read(usage);
    survey_services(usage, &pids);
    VECTOR_FREE(&pids);
}
