#include "capture/attach.h"

#include "capture/fork_wait.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#define LONGEST_FORK_WAIT (250 * MILLISECOND)

// Threads born while we attach are found by looking again. Those born of a thread that has its
// events inherit them, so a few looks are enough even if new ones never stop coming.
enum {
    MOST_LOOKS = 5,
    MOST_NAMED = 3
};

bool target_is_command(const struct target *target)
{
    return !target->pids.count && !target->tids.count && !target->all_cpus &&
           !target->cgroups.count;
}

enum perf_scope target_scope(const struct target *target)
{
    if (target->cgroups.count)
        return SCOPE_CGROUP;
    return target->all_cpus ? SCOPE_CPU : SCOPE_TASK;
}

static struct error *find_tasks(struct attachment *attachment, const struct target *target,
                                struct buffer *description)
{
    bool threads = target->tids.count;
    const pid_vector *ids = threads ? &target->tids : &target->pids;
    for (size_t i = 0; i < ids->count; i++) {
        pid_t pid = 0;
        struct task_stat stat = {0};
        TRY(task_find_process(ids->items[i], &pid));
        if (pid == getpid())
            return error_hint(
                error_usage("%d is pagesnoop itself", ids->items[i]),
                "pgrep -f also matches the command line that it is used in; try pgrep -x");
        family_add(&attachment->family, pid);
        pid_t shown = threads ? ids->items[i] : pid;
        task_stat_read(pid, shown, &stat);
        if (i < MOST_NAMED)
            buffer_printf(description, "%s%s (%s %d)", i ? ", " : "", stat.comm,
                          threads ? "tid" : "pid", shown);
    }
    if (ids->count > MOST_NAMED)
        buffer_printf(description, " and %zu more", ids->count - MOST_NAMED);
    return NULL;
}

static bool is_inside_another(const struct target_filter *filter, size_t index)
{
    const char *path = filter->cgroups.items[index];
    for (size_t i = 0; i < filter->cgroups.count; i++) {
        const char *other = filter->cgroups.items[i];
        if (cgroup_contains(other, path) && (strcmp(other, path) != 0 || i < index))
            return true;
    }
    return false;
}

static struct error *find_cgroups(struct attachment *attachment, const struct target *target,
                                  struct target_filter *filter, struct buffer *description)
{
    TRY(cgroup_hierarchy_init(&attachment->hierarchy));
    VECTOR_FOR_EACH(name, &target->cgroups) {
        char *path = NULL;
        TRY(cgroup_find(&attachment->hierarchy, *name, &path));
        buffer_printf(description, "%s%s", description->size ? ", " : "cgroup ", path);
        VECTOR_PUSH(&filter->cgroups, path);
    }
    for (size_t i = 0; i < filter->cgroups.count; i++)
        if (!is_inside_another(filter, i))
            VECTOR_PUSH(&attachment->cgroups, xstrdup(filter->cgroups.items[i]));
    filter->below_cgroups = !target->no_recursive;
    return NULL;
}

static struct error *check_cpus(const struct cpu_list *wanted)
{
    struct cpu_list online;
    TRY(machine_online_cpus(&online));
    CPU_LIST_FOR_EACH(cpu, wanted) {
        if (cpu_list_has(&online, (unsigned)cpu))
            continue;
        AUTO_FREE char *list = cpu_list_format(&online);
        return error_hint(error_usage("CPU %d is not online", cpu), "choose from %s", list);
    }
    return NULL;
}

struct error *attachment_init(struct attachment *attachment, const struct target *target,
                              struct target_filter *filter)
{
    AUTO_BUFFER struct buffer description = {0};
    *attachment = (struct attachment){.scope = target_scope(target)};
    attachment->family.adopts_children =
        attachment->scope == SCOPE_TASK && !target->tids.count && !target->no_children;
    filter->self = getpid();
    TRY(check_cpus(&target->cpus));
    if (attachment->scope == SCOPE_CGROUP)
        TRY(find_cgroups(attachment, target, filter, &description));
    else if (attachment->scope == SCOPE_CPU)
        buffer_printf(&description, "the whole machine");
    else if (target_is_command(target))
        buffer_printf(&description, "%s", basename(target->command[0]));
    else
        TRY(find_tasks(attachment, target, &description));
    AUTO_FREE char *cpus = cpu_list_format(&target->cpus);
    attachment->description =
        xasprintf("%s%s%s", buffer_text(&description), *cpus ? " on CPU " : "", cpus);
    return NULL;
}

void attachment_deinit(struct attachment *attachment)
{
    free(attachment->description);
    family_deinit(&attachment->family);
    VECTOR_FREE(&attachment->threads);
    cgroup_hierarchy_deinit(&attachment->hierarchy);
    VECTOR_FREE_ALL(&attachment->cgroups);
}

struct thread_attach {
    struct events *events;
    struct target_filter *filter;
    unsigned set;
    struct thread_choice *choice; // for a burst
    bool was_refused;             // by a thread that is not required
    pid_vector fresh;             // the threads that were new to the last look
};

static struct error *too_many_threads(const struct events *events, size_t threads)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return error_hint(
        error_new("%zu threads on %zu CPUs need more than the limit of %llu open files", threads,
                  events->rings->set_size, (unsigned long long)limit.rlim_cur),
        "sample their cgroup with --cgroup, which needs none for each thread, or raise the hard "
        "limit (ulimit -Hn)");
}

// Only the first `required` must allow it.
static struct error *attach_threads(struct thread_attach *attach, const pid_vector *tids,
                                    size_t required, bool late)
{
    attach->fresh.count = 0;
    VECTOR_FOR_EACH(tid, tids) {
        if (map_find(&attach->filter->members, (uint64_t)*tid, 0))
            continue;
        map_slot(&attach->filter->members, (uint64_t)*tid, 0);
        VECTOR_PUSH(&attach->fresh, *tid);
        unsigned root = attach->events->roots;
        AUTO_ERROR struct error *error = events_add_root(
            attach->events, (struct perf_target){.scope = SCOPE_TASK, .tid = *tid}, attach->set);
        if (error && error->errnum == EMFILE)
            return too_many_threads(attach->events, tids->count);
        if (error && error->errnum == EACCES && tid >= tids->items + required)
            attach->was_refused = true;
        else if (error && error->errnum != ESRCH)
            return TAKE(error);
        if (!error && late)
            map_slot(&attach->filter->root_of_thread, (uint64_t)*tid, 0)->number = root;
    }
    return NULL;
}

// All are listed before any is opened: then none of the first look can have inherited. Returns how
// many of the threads belong to the first `named` processes.
static size_t list_threads(struct attachment *attachment, size_t named)
{
    size_t required = 0;
    attachment->threads.count = 0;
    for (size_t i = 0; i < attachment->family.members.count; i++) {
        tasks_list_threads(attachment->family.members.items[i], &attachment->threads);
        required = i < named ? attachment->threads.count : required;
    }
    return required;
}

static struct error *attach_processes(struct thread_attach *attach, struct attachment *attachment,
                                      size_t named)
{
    uint64_t patience = LONGEST_FORK_WAIT;
    for (unsigned look = 0; look < MOST_LOOKS && (!look || attach->fresh.count); look++) {
        uint64_t began = clock_now();
        wait_for_forks(&attach->fresh, began + patience);
        patience -= min_u64(patience, clock_now() - began);
        if (attachment->family.adopts_children || !named)
            family_search(&attachment->family);
        size_t required = list_threads(attachment, named);
        TRY(attach_threads(attach, &attachment->threads, required, look > 0));
    }
    return NULL;
}

static struct error *attach_chosen(struct thread_attach *attach, const pid_vector *tids)
{
    pid_vector chosen = {0};
    VECTOR_FOR_EACH(tid, tids)
        VECTOR_PUSH(&chosen, *tid);
    thread_choice_make(attach->choice, &chosen);
    struct error *error = attach_threads(attach, &chosen, 0, false);
    VECTOR_FREE(&chosen);
    return error;
}

// Brief threads are born between the listing and the opening in numbers that matter, so a second
// look follows. It would spoil the chances of a choice, and needs the burst's own side band.
static struct error *attach_burst(struct thread_attach *attach, struct attachment *attachment)
{
    struct family *family = &attachment->family;
    bool forks = false;
    if (family_may_have_grown(family) || !attachment->threads.count) {
        forks = family_search(family);
        list_threads(attachment, 0);
    }
    TRY(attach_chosen(attach, &attachment->threads));
    if (attachment->threads.count > attach->choice->most ||
        !attach->events->plan->events[0].attr.task || !family_may_have_grown(family))
        return NULL;
    if (forks)
        family_search(family);
    list_threads(attachment, 0);
    return attach_threads(attach, &attachment->threads, 0, true);
}

// What they map, the named threads use. Where that cannot be watched, /proc shows most of it.
static void watch_other_threads(const struct attachment *attachment, struct events *events,
                                const struct target_filter *filter)
{
    pid_vector tids = {0};
    VECTOR_FOR_EACH(pid, &attachment->family.members)
        tasks_list_threads(*pid, &tids);
    VECTOR_FOR_EACH(tid, &tids)
        if (!map_find(&filter->members, (uint64_t)*tid, 0))
            error_destroy(events_add_root(
                events, (struct perf_target){.scope = SCOPE_TASK, .tid = *tid}, OPEN_SIDEBAND));
    VECTOR_FREE(&tids);
}

static enum inheritance inheritance_of(const struct target *target)
{
    if (target->tids.count)
        return INHERIT_NONE;
    return target->no_children && perf_has(PERF_FEATURE_INHERIT_THREAD) ? INHERIT_THREADS
                                                                        : INHERIT_ALL;
}

// Only the first attach fails for a named task that refuses it.
static struct error *attach_target(struct thread_attach *attach, struct attachment *attachment,
                                   const struct target *target, bool is_first)
{
    const pid_vector *tids = target->tids.count ? &target->tids : &attachment->family.members;
    if (attach->choice)
        return target->tids.count ? attach_chosen(attach, tids) : attach_burst(attach, attachment);
    if (target->tids.count || attach->events->start_on_exec)
        return attach_threads(attach, tids, is_first ? tids->count : 0, false);
    return attach_processes(attach, attachment, is_first ? tids->count : 0);
}

static struct error *open_tasks(struct thread_attach attach, struct attachment *attachment,
                                const struct target *target, bool is_first)
{
    struct events *events = attach.events;
    struct target_filter *filter = attach.filter;
    events->inheritance = inheritance_of(target);
    struct error *error = attach_target(&attach, attachment, target, is_first);
    VECTOR_FREE(&attach.fresh);
    TRY(error);
    attachment->lacks_descendants |= attach.was_refused;
    if (!events->roots) {
        error = error_new("%s has already exited", attachment->description);
        error->errnum = ESRCH;
        return error_hint(
            error,
            "to record a short-lived program, let pagesnoop start it: pagesnoop record -- COMMAND");
    }
    filter->by_thread = attachment->counts_too_much || !(attach.set & OPEN_SAMPLING);
    filter->follow_threads = !target->tids.count;
    filter->follow_forks = filter->follow_threads && !target->no_children;
    if (!target->tids.count)
        VECTOR_FOR_EACH(pid, &attachment->family.members)
            map_slot(&filter->first_processes, (uint64_t)*pid, 0);
    else if (!attach.choice)
        watch_other_threads(attachment, events, filter);
    if (filter->root_of_thread.count)
        VECTOR_FOR_EACH(event, &events->all)
            map_slot(&filter->root_of_event, event->id, 0)->number = event->root;
    return NULL;
}

static struct error *open_first_tasks(struct attachment *attachment, const struct target *target,
                                      struct events *events, struct target_filter *filter,
                                      unsigned set)
{
    events->start_on_exec = target_is_command(target);
    attachment->counts_too_much = target->no_children && inheritance_of(target) == INHERIT_ALL;
    return open_tasks((struct thread_attach){.events = events, .filter = filter, .set = set},
                      attachment, target, true);
}

struct error *attachment_reopen(struct attachment *attachment, const struct target *target,
                                struct events *events, struct target_filter *filter,
                                struct thread_choice *choice)
{
    struct thread_attach attach = {.events = events,
                                   .filter = filter,
                                   .set = choice ? OPEN_SAMPLING : OPEN_ALL & ~events->closed_set,
                                   .choice = choice};
    return open_tasks(attach, attachment, target, false);
}

static struct error *open_cgroups(struct attachment *attachment, const struct target *target,
                                  struct events *events, struct target_filter *filter, unsigned set)
{
    bool filtered = target->no_recursive || !(set & OPEN_SAMPLING);
    if (filtered && !perf_has(PERF_FEATURE_CGROUP))
        return error_hint(error_new("this kernel does not tell which cgroup a sample is from"),
                          "%s",
                          target->no_recursive ? "leave out --no-recursive"
                                               : "choose another source with --source");
    attachment->counts_too_much = target->no_recursive;
    filter->by_cgroup = filtered;
    VECTOR_FOR_EACH(path, &attachment->cgroups) {
        AUTO_FREE char *directory = cgroup_directory(&attachment->hierarchy, *path);
        AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(errno, "cannot open %s", directory);
        struct error *error = events_add_root(
            events, (struct perf_target){.scope = SCOPE_CGROUP, .cgroup_fd = fd}, set);
        if (error && error->errnum == ENOENT && cgroup_hierarchy_is_bare(&attachment->hierarchy))
            return error_hint(error,
                              "perf events follow cgroups only once a controller has been enabled; "
                              "any will do:\necho +pids > %s/cgroup.subtree_control",
                              attachment->hierarchy.mount);
        TRY(error);
    }
    return NULL;
}

struct error *attachment_open(struct attachment *attachment, const struct target *target,
                              pid_t command, struct events *events, struct target_filter *filter)
{
    if (target_is_command(target)) {
        family_add(&attachment->family, command);
        char *description = xasprintf("%s (pid %d)", attachment->description, command);
        free(attachment->description);
        attachment->description = description;
    }
    // Where the source can only sample whole CPUs, the rest still follows the target.
    bool whole_cpus = events->plan->scope == SCOPE_CPU;
    unsigned set = whole_cpus ? OPEN_ALL & ~(OPEN_SAMPLING | OPEN_FAULT_RECORDS) : OPEN_ALL;
    if (attachment->scope == SCOPE_TASK)
        TRY(open_first_tasks(attachment, target, events, filter, set));
    else if (attachment->scope == SCOPE_CGROUP)
        TRY(open_cgroups(attachment, target, events, filter, set));
    if (!whole_cpus)
        return NULL;
    return events_add_root(events, (struct perf_target){.scope = SCOPE_CPU},
                           attachment->scope == SCOPE_CPU ? OPEN_ALL
                                                          : OPEN_SAMPLING | OPEN_FAULT_RECORDS);
}
