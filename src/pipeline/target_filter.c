#include "pagesnoop/pipeline/target_filter.h"

#include "pagesnoop/host/cgroups.h"

#include <string.h>

void target_filter_deinit(struct target_filter *filter)
{
    map_deinit(&filter->members);
    map_deinit(&filter->first_processes);
    VECTOR_FREE_ALL(&filter->cgroups);
    map_deinit(&filter->root_of_event);
    map_deinit(&filter->root_of_thread);
    map_deinit(&filter->doubled_roots);
}

static bool is_duplicate(struct target_filter *filter, const struct perf_record *record)
{
    const union map_value *owner = map_find(&filter->root_of_thread, record->tid, 0);
    const union map_value *writer = owner ? map_find(&filter->root_of_event, record->id, 0) : NULL;
    if (!writer)
        return false;
    uint64_t root = owner->number;
    if (writer->number != root) {
        map_slot(&filter->doubled_roots, root, 0);
        return true;
    }
    if (record->type == PERF_RECORD_FORK && !map_find(&filter->root_of_thread, record->task.tid, 0))
        map_slot(&filter->root_of_thread, record->task.tid, 0)->number = root;
    if (record->type == PERF_RECORD_EXIT)
        map_remove(&filter->root_of_thread, record->task.tid, 0);
    return false;
}

// The side band follows the target, so every fork that we hear of is its own. Members are threads,
// and leave at their exit because their numbers may come round again for strangers.
static void follow_members(struct target_filter *filter, const struct perf_record *record)
{
    const struct perf_task *task = &record->task;
    bool is_thread = task->pid == task->parent_pid;
    if (record->type == PERF_RECORD_FORK &&
        (filter->follow_forks ||
         (filter->follow_threads && is_thread && map_find(&filter->members, task->parent_tid, 0))))
        map_slot(&filter->members, task->tid, 0);
    else if (record->type == PERF_RECORD_EXIT)
        map_remove(&filter->members, task->tid, 0);
    else if (record->type == PERF_RECORD_COMM && record->comm.exec &&
             (filter->follow_forks || map_find(&filter->first_processes, record->comm.pid, 0)))
        map_slot(&filter->members, record->comm.tid, 0); // a thread takes the main one's number
}

bool target_filter_accepts(struct target_filter *filter, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_LOST)
        return true;
    if (is_duplicate(filter, record))
        return false;
    if (filter->by_thread)
        follow_members(filter, record);
    // All tasks outside our PID namespace have pid 0, and must not add up to one process.
    if (record->type != PERF_RECORD_SAMPLE)
        return record->pid || record->type == PERF_RECORD_CGROUP ||
               record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_LOST_SAMPLES;
    filter->met_outsiders |=
        !record->pid && !filter->by_thread &&
        (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    if (!record->pid || record->pid == (uint32_t)filter->self)
        return false;
    return !filter->by_thread || map_find(&filter->members, record->tid, 0);
}

bool target_filter_accepts_cgroup(const struct target_filter *filter, const char *path)
{
    if (!filter->by_cgroup)
        return true;
    VECTOR_FOR_EACH(wanted, &filter->cgroups)
        if (path &&
            (filter->below_cgroups ? cgroup_contains(*wanted, path) : !strcmp(*wanted, path)))
            return true;
    return false;
}
