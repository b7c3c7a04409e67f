#include "capture/live_inspector.h"

#include "pagesnoop/base/cpu_list.h"

#include <errno.h>
#include <signal.h>

#define LONGEST_UNLISTED (2 * SECOND)

enum {
    LISTING_SHARE = 400
};

#define LIVE(pointer) CONTAINER_OF(pointer, struct live_inspector, inspector)

static bool accepts(struct inspector *inspector, const struct perf_record *record)
{
    return target_filter_accepts(LIVE(inspector)->filter, record);
}

static bool accepts_cgroup(struct inspector *inspector, const char *path)
{
    return target_filter_accepts_cgroup(LIVE(inspector)->filter, path);
}

static uint64_t weigh(struct inspector *inspector, const struct perf_record *sample)
{
    const struct map *weights = LIVE(inspector)->weights;
    const union map_value *weight =
        weights ? map_find(weights, sample->id, sample->tid) ?: map_find(weights, sample->id, 0)
                : NULL;
    return weight ? weight->number : sample->sample.period;
}

static bool read_thread(struct inspector *inspector, pid_t pid, pid_t tid, struct task_stat *stat)
{
    (void)inspector;
    return task_stat_read(pid, tid, stat);
}

static void classify(struct inspector *inspector, pid_t tid, struct vma *vma)
{
    filesystems_classify(LIVE(inspector)->filesystems, tid, vma);
}

static bool list_mappings(struct inspector *inspector, struct tracked_process *process)
{
    AUTO(maps_listing_deinit) struct maps_listing listing = {0};
    bool listed = maps_listing_read(&listing, process->owner.tid);
    bool permitted = listed || (errno != EACCES && errno != EPERM);
    struct task_stat stat;
    if (!listing.vmas.count && task_stat_read(process->owner.pid, process->owner.pid, &stat) &&
        stat.state == 'Z') {
        process->main_thread_exited = true;
        tracked_process_run(process, process->running_tid);
        listed = maps_listing_read(&listing, process->owner.tid);
        permitted = listed || (errno != EACCES && errno != EPERM);
    }
    uint64_t now = inspector->clock->now(), previous_end = 0;
    bool prune = address_space_range_count(process->owner.space) > STALE_RANGE_ALLOWANCE;
    VECTOR_FOR_EACH(vma, &listing.vmas) {
        classify(inspector, process->owner.tid, vma);
        address_space_correct(process->owner.space, vma->start, vma, now, now);
        if (prune)
            address_space_clear(process->owner.space, previous_end, vma->start);
        previous_end = vma->end;
    }
    process->listed_at = now;
    process->listed_ranges = address_space_range_count(process->owner.space);
    process->knows_mappings |= listed;
    return permitted;
}

// An exec moves the stack. If that was not yet known, it mostly moves the code too.
static bool runs_another_program(struct tracked_process *process, const struct task_stat *stat)
{
    if (!stat->stack_start || !process->knows_mappings)
        return false;
    return process->stack_start ? process->stack_start != stat->stack_start
                                : !address_space_find(process->owner.space, stat->code_start);
}

static bool catch_up(struct inspector *inspector, struct tracked_process *process)
{
    struct live_inspector *live = LIVE(inspector);
    struct task_stat stat;
    if (!task_stat_read(process->owner.pid, (pid_t)process->running_tid, &stat) &&
        !task_stat_read(process->owner.pid, process->owner.tid, &stat))
        return true;
    if (runs_another_program(process, &stat))
        return false;
    if (!process->stack_start)
        memory_destroy(TAKE(process->memory));
    process->stack_start = stat.stack_start;
    // Each sample's own mapping is checked anyway, so a listing can wait for its turn.
    bool is_due = stat.virtual_size != process->virtual_size ||
                  inspector->clock->now() > process->listed_at + LONGEST_UNLISTED;
    if (is_due && rate_limiter_allows(&live->listings, inspector->clock->now())) {
        uint64_t begun = inspector->clock->cpu_time();
        process->virtual_size = stat.virtual_size;
        list_mappings(inspector, process);
        rate_limiter_charge_cpu(&live->listings, inspector->clock, begun, LISTING_SHARE);
    }
    return true;
}

// Its other threads may outlive the main one, and we may never have heard of them.
static uint64_t gone_at(struct inspector *inspector, const struct tracked_process *process)
{
    if (kill(process->owner.pid, 0) && errno == ESRCH)
        return inspector->clock->now();
    pid_vector threads = {0};
    if (process->main_thread_exited)
        tasks_list_threads(process->owner.pid, &threads);
    bool finished = process->main_thread_exited && threads.count <= 1;
    VECTOR_FREE(&threads);
    return finished ? inspector->clock->now() : 0;
}

static void watch(struct inspector *inspector, struct tracked_process *process, uint64_t time)
{
    if (!LIVE(inspector)->snapshots || !process->fact.id || time <= process->watched_at + SECOND)
        return;
    snapshots_watch(LIVE(inspector)->snapshots, process->fact.id, process->owner.pid,
                    process->owner.tid);
    process->watched_at = time;
}

static void forget(struct inspector *inspector, const struct tracked_process *process)
{
    if (process->watched_at)
        snapshots_forget(LIVE(inspector)->snapshots, process->fact.id,
                         process->replaced_at ? process->replaced_at : process->gone_at);
}

static void begin_round(struct inspector *inspector, uint64_t now)
{
    page_lookup_begin_round(LIVE(inspector)->pages, now);
}

static void observe(struct inspector *inspector, struct tracked_process *process,
                    const struct mapping_range *range, const struct sample *sample, uint64_t time,
                    struct observation *seen)
{
    page_lookup_observe(LIVE(inspector)->pages, process, range, sample, time, seen);
}

static uint64_t page_size(struct inspector *inspector, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address)
{
    return page_lookup_size(LIVE(inspector)->pages, process, range, address);
}

static size_t read_memory(struct inspector *inspector, struct tracked_process *process,
                          uint64_t address, void *bytes, size_t size)
{
    return memory_read(page_lookup_memory(LIVE(inspector)->pages, process), address, bytes, size);
}

static uint64_t thread_pointer(struct inspector *inspector, struct tracked_process *process)
{
    pid_t tid = (pid_t)process->running_tid;
    struct known_thread *known =
        &LIVE(inspector)->threads[process->running_tid % ARRAY_SIZE(LIVE(inspector)->threads)];
    uint64_t now = inspector->clock->now();
    if (known->process != process->owner.serial || known->tid != tid || known->until < now)
        *known = (struct known_thread){
            process->owner.serial, now + SECOND, tid,
            memory_thread_pointer(page_lookup_memory(LIVE(inspector)->pages, process), tid)};
    return known->pointer;
}

// Looking takes at most a small share of the time, however many mappings there are.
static bool find_owner(struct inspector *inspector, struct tracked_process *process,
                       const struct mapping *mapping, const char **owner)
{
    enum {
        TIME_SHARE = 100
    };
    struct live_inspector *live = LIVE(inspector);
    uint64_t start = inspector->clock->now(), cpu_time = inspector->clock->cpu_time();
    if (!rate_limiter_allows(&live->owner_time, start))
        return false;
    *owner = owner_lookup_find(&live->owners, process, mapping,
                               page_lookup_memory(live->pages, process)->page_sizes.tables.pagemap);
    rate_limiter_charge(&live->owner_time, start,
                        TIME_SHARE * (inspector->clock->cpu_time() - cpu_time), 10 * SECOND);
    return true;
}

static void find_nodes(struct inspector *inspector)
{
    struct cpu_list nodes, cpus;
    AUTO_ERROR struct error *error = cpu_list_read("/sys/devices/system/node/online", &nodes);
    if (error || cpu_list_count(&nodes) == 1) { // the first is a kernel without NUMA
        inspector->only_node = error ? 1 : 1 + cpu_list_next(&nodes, 0);
        return;
    }
    CPU_LIST_FOR_EACH(node, &nodes) {
        AUTO_FREE char *path = xasprintf("/sys/devices/system/node/node%d/cpulist", node);
        AUTO_ERROR struct error *unread = cpu_list_read(path, &cpus);
        if (!unread)
            CPU_LIST_FOR_EACH(cpu, &cpus)
                map_slot(&inspector->cpu_nodes, cpu + 1, 0)->number = node + 1;
    }
}

struct live_inspector *live_inspector_create(const struct clock *clock,
                                             struct target_filter *filter, column_set columns)
{
    struct live_inspector *live = xcalloc(1, sizeof(*live));
    error_destroy(cgroup_hierarchy_init(&live->hierarchy)); // then samples have no cgroup
    live->inspector = (struct inspector){.clock = clock,
                                         .cgroups = live->hierarchy.mount ? &live->hierarchy : NULL,
                                         .has_files = true,
                                         .tidy_interval = SECOND,
                                         .accepts = accepts,
                                         .accepts_cgroup = accepts_cgroup,
                                         .weigh = weigh,
                                         .read_thread = read_thread,
                                         .catch_up = catch_up,
                                         .list_mappings = list_mappings,
                                         .classify = classify,
                                         .gone_at = gone_at,
                                         .watch = watch,
                                         .forget = forget,
                                         .begin_round = begin_round,
                                         .observe = observe,
                                         .page_size = page_size,
                                         .thread_pointer = thread_pointer,
                                         .read = read_memory,
                                         .find_owner = find_owner};
    find_nodes(&live->inspector);
    live->filter = filter;
    live->filesystems = filesystems_create();
    live->pages = page_lookup_create(clock, live->filesystems,
                                     live->inspector.only_node ? columns & ~SAMPLE_BIT(SAMPLE_NODE)
                                                               : columns);
    return live;
}

void live_inspector_destroy(struct live_inspector *live)
{
    if (live->snapshots)
        snapshots_destroy(live->snapshots);
    page_lookup_destroy(live->pages);
    map_deinit(&live->inspector.cpu_nodes);
    owner_lookup_deinit(&live->owners);
    cgroup_hierarchy_deinit(&live->hierarchy);
    filesystems_destroy(live->filesystems);
    free(live);
}
