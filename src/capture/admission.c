#include "pagesnoop/capture/admission.h"

#include "pagesnoop/host/cgroups.h"

#include <string.h>

void admission_deinit(struct admission *admission)
{
    map_deinit(&admission->members);
    map_deinit(&admission->first_processes);
    VECTOR_FOR_EACH(path, &admission->cgroups)
        free(*path);
    VECTOR_FREE(&admission->cgroups);
    map_deinit(&admission->root_of_event);
    map_deinit(&admission->root_of_thread);
    map_deinit(&admission->doubled_roots);
}

static bool is_duplicate(struct admission *admission, const struct perf_record *record)
{
    const union map_value *owner = map_find(&admission->root_of_thread, record->tid, 0);
    const union map_value *writer =
        owner ? map_find(&admission->root_of_event, record->id, 0) : NULL;
    if (!writer)
        return false;
    uint64_t root = owner->number;
    if (writer->number != root) {
        map_slot(&admission->doubled_roots, root, 0);
        return true;
    }
    if (record->type == PERF_RECORD_FORK &&
        !map_find(&admission->root_of_thread, record->task.tid, 0))
        map_slot(&admission->root_of_thread, record->task.tid, 0)->number = root;
    if (record->type == PERF_RECORD_EXIT)
        map_remove(&admission->root_of_thread, record->task.tid, 0);
    return false;
}

// The side band follows the target, so every fork that we hear of is its own. Members are threads,
// and leave at their exit because their numbers may come round again for strangers.
static void follow_members(struct admission *admission, const struct perf_record *record)
{
    const struct perf_task *task = &record->task;
    bool is_thread = task->pid == task->parent_pid;
    if (record->type == PERF_RECORD_FORK &&
        (admission->follow_forks || (admission->follow_threads && is_thread &&
                                     map_find(&admission->members, task->parent_tid, 0))))
        map_slot(&admission->members, task->tid, 0);
    else if (record->type == PERF_RECORD_EXIT)
        map_remove(&admission->members, task->tid, 0);
    else if (record->type == PERF_RECORD_COMM && record->comm.exec &&
             (admission->follow_forks ||
              map_find(&admission->first_processes, record->comm.pid, 0)))
        map_slot(&admission->members, record->comm.tid, 0); // a thread takes the main one's number
}

bool admission_admits(struct admission *admission, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_LOST)
        return true;
    if (is_duplicate(admission, record))
        return false;
    if (admission->by_thread)
        follow_members(admission, record);
    // All tasks outside our PID namespace have pid 0, and must not add up to one process.
    if (record->type != PERF_RECORD_SAMPLE)
        return record->pid || record->type == PERF_RECORD_CGROUP ||
               record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_LOST_SAMPLES;
    admission->met_outsiders |=
        !record->pid && !admission->by_thread &&
        (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    if (!record->pid || record->pid == (uint32_t)admission->self)
        return false;
    return !admission->by_thread || map_find(&admission->members, record->tid, 0);
}

bool admission_admits_cgroup(const struct admission *admission, const char *path)
{
    if (!admission->by_cgroup)
        return true;
    VECTOR_FOR_EACH(wanted, &admission->cgroups)
        if (path &&
            (admission->below_cgroups ? cgroup_contains(*wanted, path) : !strcmp(*wanted, path)))
            return true;
    return false;
}
