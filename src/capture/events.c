#include "capture/events.h"

#include "pagesnoop/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

// A counter that had the hardware for less of the time than this gives no total.
#define LEAST_RUNNING_SHARE 0.99
// Events are started and read one after the other.
#define RUNNING_ERROR (20 * MILLISECOND)

enum {
    MOST_GROUP_TRIES = 8
};

static struct perf_event_attr counter_attr(enum event_role role)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = role == EVENT_CPU_TIME ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_PAGE_FAULTS,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
        .exclude_hv = 1,
    };
    if (role == EVENT_DTLB_MISSES) {
        attr.type = PERF_TYPE_HW_CACHE;
        attr.exclude_guest = 1; // a mediated virtual PMU requires it
        attr.config = PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_READ << 8 |
                      PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
    }
    return attr;
}

// A task that is being forked while its parent's events are enabled can inherit them disabled, and
// pass that on. So events run from their opening, and start by getting their ring: all copies share
// it. What they have counted until then is taken off.
static struct error *start_one(const struct events *events, struct open_event *event)
{
    if (event->is_started)
        return NULL;
    event->is_started = true;
    if (event->ring_fd >= 0 && ioctl(event->fd, PERF_EVENT_IOC_SET_OUTPUT, event->ring_fd))
        return error_errno(errno, "cannot send a perf event to its ring");
    if (!events->is_burst)
        perf_read(event->fd, event->read_format, &event->at_start);
    return NULL;
}

static bool read_since_start(const struct open_event *event, struct perf_count *count)
{
    if (!perf_read(event->fd, event->read_format, count))
        return false;
    count->value -= event->at_start.value;
    count->lost.value -= event->at_start.lost.value;
    count->time_enabled -= event->at_start.time_enabled;
    count->time_running -= event->at_start.time_running;
    return true;
}

// Opens one event, for `ring` unless that is NULL.
static struct error *open_one(struct events *events, struct perf_event_attr attr,
                              const struct perf_target *where, int group_fd,
                              struct open_event event, const struct cpu_ring *ring)
{
    if (where->scope == SCOPE_TASK) {
        enum inheritance inheritance = events->inheritance;
        if (event.role == EVENT_SIDEBAND && inheritance == INHERIT_NONE)
            inheritance = perf_has(PERF_FEATURE_INHERIT_THREAD) ? INHERIT_THREADS : INHERIT_ALL;
        if (event.role == EVENT_LIFELINE)
            inheritance = INHERIT_NONE;
        attr.inherit = inheritance != INHERIT_NONE;
        attr.inherit_thread = inheritance == INHERIT_THREADS;
        attr.enable_on_exec = events->start_on_exec && attr.disabled;
    }
    attr.disabled = attr.enable_on_exec;
    event.root = events->roots;
    event.tid = where->tid;
    event.cpu = where->scope == SCOPE_TASK ? -1 : where->cpu;
    event.ring_fd = ring ? ring->fd : -1;
    event.read_format = attr.read_format;
    event.fd = perf_open(&attr, where, group_fd);
    if (event.fd < 0) {
        int reason = errno;
        struct error *error = perf_open_error(
            reason, &attr, where,
            event.role == EVENT_SAMPLING ? events->plan->events[event.planned].description.name
                                         : "a perf event");
        error->errnum = reason;
        return error;
    }
    event.opened_at = clock_now();
    VECTOR_PUSH(&events->all, event);
    struct open_event *kept = &events->all.items[events->all.count - 1];
    if (ring && ioctl(kept->fd, PERF_EVENT_IOC_ID, &kept->id))
        return error_errno(errno, "cannot identify a perf event");
    return events->started || kept->role == EVENT_SIDEBAND ? start_one(events, kept) : NULL;
}

static int last_fd(const struct events *events)
{
    return events->all.items[events->all.count - 1].fd;
}

static bool samples_on(const struct cpu_list *cpus, unsigned cpu)
{
    return cpu_list_has(cpus, cpu) || cpu_list_next(cpus, 0) < 0;
}

static struct error *open_counters(struct events *events, const struct perf_target *where)
{
    for (enum event_role role = EVENT_CPU_TIME; role < EVENT_ROLE_COUNT; role++) {
        // A whole CPU's clock would count its idle time too.
        if ((role == EVENT_DTLB_MISSES && events->lacks_dtlb_counter) ||
            (role == EVENT_CPU_TIME && where->scope == SCOPE_CPU))
            continue;
        struct perf_event_attr attr = counter_attr(role);
        attr.exclude_kernel = !events->count_kernel;
        struct error *error =
            open_one(events, attr, where, -1, (struct open_event){.role = role}, NULL);
        if (error &&
            (role != EVENT_DTLB_MISSES || error->errnum == ESRCH || error->errnum == EMFILE))
            return error;
        events->lacks_dtlb_counter |= error != NULL;
        error_destroy(error);
    }
    return NULL;
}

static void close_from(struct events *events, size_t first)
{
    while (events->all.count > first)
        close_fd(&events->all.items[--events->all.count].fd);
}

static struct error *open_group(struct events *events, const struct perf_target *where,
                                const struct cpu_ring *ring, unsigned index)
{
    const struct planned_event *planned = &events->plan->events[index];
    for (unsigned tries = 1;; tries++) {
        size_t first = events->all.count;
        // From Linux 6.16 only a group's leader logs throttling, so it needs the ring too.
        if (planned->has_leader)
            TRY(open_one(events, planned->leader, where, -1,
                         (struct open_event){.role = EVENT_LEADER}, ring));
        struct error *error =
            open_one(events, planned->attr, where, planned->has_leader ? last_fd(events) : -1,
                     (struct open_event){.role = EVENT_SAMPLING, .planned = index}, ring);
        // A fork between the two can leave the leader with the child.
        if (!error || error->errnum != EINVAL || !planned->has_leader || tries == MOST_GROUP_TRIES)
            return error;
        error_destroy(error);
        close_from(events, first);
    }
}

static struct error *open_sampling(struct events *events, const struct perf_target *where,
                                   const struct cpu_ring *ring)
{
    for (unsigned i = 0; i < events->plan->event_count; i++)
        if (samples_on(&events->plan->events[i].cpus, ring->cpu))
            TRY(open_group(events, where, ring, i));
    return NULL;
}

static struct error *open_fault_records(struct events *events, const struct perf_target *where,
                                        const struct cpu_ring *ring)
{
    const struct sampling_plan *plan = events->plan;
    for (unsigned i = plan->event_count; i < plan->event_count + plan->fault_event_count; i++)
        TRY(open_one(events, plan->events[i].attr, where, -1,
                     (struct open_event){.role = EVENT_FAULT_RECORDS, .planned = i}, ring));
    return NULL;
}

// The side band is on every CPU, since a mapping made on one is used on the others.
static struct error *open_sideband(struct events *events, const struct perf_target *where,
                                   const struct cpu_ring *ring)
{
    struct perf_event_attr attr;
    perf_attr_init_sideband(&attr, where->scope);
    return open_one(events, attr, where, -1, (struct open_event){.role = EVENT_SIDEBAND}, ring);
}

static struct error *open_on_cpu(struct events *events, const struct perf_target *where,
                                 const struct cpu_ring *ring, unsigned set)
{
    bool sampled = samples_on(&events->cpus, ring->cpu);
    if ((set & OPEN_COUNTERS) && sampled)
        TRY(open_counters(events, where));
    if ((set & OPEN_SAMPLING) && sampled)
        TRY(open_sampling(events, where, ring));
    if ((set & OPEN_FAULT_RECORDS) && sampled)
        TRY(open_fault_records(events, where, ring));
    return set & OPEN_SIDEBAND ? open_sideband(events, where, ring) : NULL;
}

static struct error *open_uninherited(struct events *events, struct perf_target where,
                                      const struct cpu_ring *ring)
{
    struct perf_event_attr attr;
    perf_attr_init_idle(&attr);
    where.cpu = ring ? (int)ring->cpu : -1;
    return open_one(events, attr, &where, -1, (struct open_event){.role = EVENT_LIFELINE}, ring);
}

// The side band serves as one, unless it outlives the thread in heirs that are no target.
static struct error *open_lifeline(struct events *events, struct perf_target where,
                                   const struct cpu_ring *ring)
{
    if (events->inheritance == INHERIT_NONE)
        TRY(open_uninherited(events, where, ring));
    VECTOR_PUSH(&events->lifelines, last_fd(events));
    return NULL;
}

static struct error *open_root(struct events *events, struct perf_target where, unsigned set)
{
    if ((set & OPEN_COUNTERS) && where.scope == SCOPE_TASK && !cpu_list_count(&events->cpus)) {
        where.cpu = -1; // having no ring, one counter can follow a thread everywhere
        TRY(open_counters(events, &where));
        set &= ~(unsigned)OPEN_COUNTERS;
    }
    // Otherwise the kernel would swap a thread's timers with its child's, and blur whose they are.
    if (events->is_burst && where.scope == SCOPE_TASK && events->inheritance != INHERIT_NONE)
        TRY(open_uninherited(events, where, NULL));
    const struct cpu_ring *rings =
        rings_of_thread(events->rings, where.scope == SCOPE_TASK ? events->roots : 0);
    for (const struct cpu_ring *ring = rings; ring < rings + events->rings->set_size; ring++) {
        where.cpu = (int)ring->cpu;
        struct error *error = open_on_cpu(events, &where, ring, set);
        // That CPU may be offline, and a cgroup may have been removed since its first opening.
        bool was_removed = error && error->errnum == ENOENT && where.scope == SCOPE_CGROUP &&
                           (events->is_burst || events->closed_set);
        if (error && error->errnum != ENODEV && !was_removed)
            return error;
        error_destroy(error);
    }
    return where.scope == SCOPE_TASK && (set & OPEN_LIFELINE) ? open_lifeline(events, where, rings)
                                                              : NULL;
}

struct error *events_add_root(struct events *events, struct perf_target where, unsigned set)
{
    size_t first = events->all.count;
    if (where.scope != SCOPE_TASK && !events->watch.cpus.count)
        cpu_watch_init(&events->watch, &events->rings->cpus);
    struct error *error = open_root(events, where, set);
    // A burst's first events may have written samples before the failure.
    if (error && error->errnum == ESRCH && events->is_burst && events->all.count > first)
        error_destroy(TAKE(error));
    if (error) {
        close_from(events, events->is_burst ? events->all.count : first);
        return error;
    }
    if (where.scope == SCOPE_CGROUP)
        where.cgroup_fd = fcntl(where.cgroup_fd, F_DUPFD_CLOEXEC, 0);
    if (where.scope != SCOPE_TASK)
        VECTOR_PUSH(&events->wide_roots, (struct wide_root){where, events->roots, set});
    events->roots++;
    return NULL;
}

struct error *events_add_cpu(struct events *events, unsigned cpu)
{
    const struct cpu_ring *ring = events->rings->all.items, *end = ring + events->rings->set_size;
    while (ring < end && ring->cpu != cpu)
        ring++;
    if (ring == end)
        return error_new("it was added to the machine after the start");
    VECTOR_FOR_EACH(event, &events->all) // they keep their counts
        if (event->cpu == (int)cpu)
            ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
    VECTOR_FOR_EACH(root, &events->wide_roots) {
        size_t first = events->all.count;
        struct perf_target where = root->where;
        where.cpu = (int)cpu;
        struct error *error = open_on_cpu(events, &where, ring, root->set & ~events->closed_set);
        if (error) {
            close_from(events, first);
            return error;
        }
        for (size_t i = first; i < events->all.count; i++)
            events->all.items[i].root = root->number;
    }
    return NULL;
}

struct error *events_start(struct events *events)
{
    events->started = true;
    VECTOR_FOR_EACH(event, &events->all)
        TRY(start_one(events, event));
    return NULL;
}

void events_stop(const struct events *events)
{
    VECTOR_FOR_EACH(event, &events->all)
        if (event->role != EVENT_SIDEBAND)
            ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
}

void events_take_ids(struct events *events, event_ids *ids)
{
    VECTOR_FOR_EACH(event, &events->all) {
        if (!event->is_taken &&
            (event->role == EVENT_SAMPLING || event->role == EVENT_FAULT_RECORDS))
            VECTOR_PUSH(ids, (struct event_id){event->id, event->planned});
        event->is_taken = true;
    }
}

void events_pause(struct events *events)
{
    bool keeps_faults = events->plan->fault_event_count;
    for (enum event_role role = EVENT_SIDEBAND; role <= EVENT_SAMPLING; role++)
        if (role == EVENT_SAMPLING || !keeps_faults)
            events->lost_by_closed[role] = events_lost(events, role).value;
    size_t kept = 0;
    VECTOR_FOR_EACH(event, &events->all) {
        if (keeps_faults && event->role != EVENT_SAMPLING && event->role < EVENT_CPU_TIME)
            events->all.items[kept++] = *event;
        else
            close_fd(&event->fd);
    }
    events->all.count = kept;
    events->closed_set = keeps_faults ? OPEN_SAMPLING | OPEN_COUNTERS : OPEN_ALL;
    if (!keeps_faults)
        events->lifelines.count = events->roots = 0;
}

struct error *events_resume(struct events *events)
{
    events->closed_set = OPEN_COUNTERS;
    events->started = events->start_on_exec = false;
    VECTOR_FOR_EACH(root, &events->wide_roots)
        TRY(open_root(events, root->where, root->set & ~events->closed_set));
    return NULL;
}

struct error *events_copy_wide_roots(struct events *events, const struct events *other)
{
    VECTOR_FOR_EACH(root, &other->wide_roots)
        TRY(open_root(events, root->where, OPEN_SAMPLING));
    return NULL;
}

void events_deinit(struct events *events)
{
    close_from(events, 0);
    VECTOR_FREE(&events->all);
    VECTOR_FREE(&events->lifelines);
    VECTOR_FOR_EACH(root, &events->wide_roots)
        if (root->where.scope == SCOPE_CGROUP)
            close_fd(&root->where.cgroup_fd);
    VECTOR_FREE(&events->wide_roots);
    cpu_watch_deinit(&events->watch);
}

struct optional events_count(const struct events *events, enum event_role role,
                             const struct map *skipped)
{
    struct perf_count sum = {0};
    bool any = false;
    VECTOR_FOR_EACH(event, &events->all) {
        struct perf_count count;
        if (event->role != role || map_find(skipped, event->root, 0))
            continue;
        if (!read_since_start(event, &count))
            return (struct optional){0};
        sum.value += count.value;
        sum.time_enabled += count.time_enabled;
        sum.time_running += count.time_running;
        any = true;
    }
    if (role == EVENT_DTLB_MISSES &&
        (events->lacks_dtlb_counter ||
         (double)sum.time_running < LEAST_RUNNING_SHARE * (double)sum.time_enabled))
        any = false;
    return any ? optional_of(sum.value) : (struct optional){0};
}

void events_running_times(const struct events *events, struct optional cpu_time,
                          struct optional *enabled, struct optional *running)
{
    const struct sampling_plan *plan = events->plan;
    if (plan->source->meaning != MEANING_ACCESS)
        return;
    struct perf_count sum = {0};
    VECTOR_FOR_EACH(event, &events->all) {
        struct perf_count count;
        if (event->role != EVENT_SAMPLING)
            continue;
        if (!read_since_start(event, &count))
            return;
        sum.time_enabled += count.time_enabled;
        sum.time_running += count.time_running;
    }
    // A task's event for one CPU also counts as enabled while the task is on another.
    if (plan->scope == SCOPE_TASK) {
        bool loads_and_stores = false;
        for (size_t i = 1; i < plan->event_count; i++)
            loads_and_stores |= plan->events[i].description.op != plan->events[0].description.op;
        sum.time_enabled = cpu_time.value << loads_and_stores;
    }
    if ((double)(sum.time_running + RUNNING_ERROR) < 0.9 * (double)sum.time_enabled) {
        *enabled = optional_of(sum.time_enabled);
        *running = optional_of(sum.time_running);
    }
}

struct optional events_lost(const struct events *events, enum event_role role)
{
    uint64_t lost = events->lost_by_closed[role];
    VECTOR_FOR_EACH(event, &events->all) {
        struct perf_count count;
        if (event->role != role)
            continue;
        if (!read_since_start(event, &count) || !count.lost.known)
            return (struct optional){0};
        lost += count.lost.value;
    }
    return perf_has(PERF_FEATURE_LOST_COUNT) ? optional_of(lost) : (struct optional){0};
}
