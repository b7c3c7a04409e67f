#include "pagesnoop/trial/counters.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/perf/pmu.h"

#include <errno.h>
#include <unistd.h>

#define READ_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

// With the children that it has waited for.
struct account {
    pid_t parent;
    double cpu_seconds, user_seconds;
    bool is_alive;
};

void counters_init(struct counters *counters, const pid_vector *pids, bool with_children)
{
    *counters = (struct counters){.family.adopts_children = with_children};
    VECTOR_FOR_EACH(pid, pids)
        family_add(&counters->family, *pid);
}

void counters_drop_events(struct counters *counters)
{
    VECTOR_FOR_EACH(fd, &counters->events)
        close(*fd);
    VECTOR_FREE(&counters->events);
    counters->core_kinds = 0;
}

void counters_deinit(struct counters *counters)
{
    counters_drop_events(counters);
    map_free_all(&counters->accounts);
    family_deinit(&counters->family);
}

// The kernel's instructions are no work of the program's: fewer faults would read as less done.
struct error *counters_add_event(struct counters *counters, pid_t pid,
                                 const struct perf_event_attr *attr, const char *what)
{
    struct perf_event_attr own = *attr;
    own.size = sizeof(own);
    own.read_format = READ_FORMAT;
    own.inherit = own.exclude_kernel = own.exclude_hv = own.exclude_guest = 1;
    pid_vector tids = {0};
    tasks_list_threads(pid, &tids);
    struct error *error = NULL;
    for (size_t i = 0; i < tids.count && !error; i++) {
        struct perf_target where = {.scope = SCOPE_TASK, .tid = tids.items[i], .cpu = -1};
        int fd = perf_open(&own, &where, -1);
        if (fd >= 0)
            VECTOR_PUSH(&counters->events, fd);
        else if (errno != ESRCH)
            error = perf_open_error(errno, &own, &where, what);
    }
    VECTOR_FREE(&tids);
    return error;
}

bool counters_add_instructions(struct counters *counters)
{
    struct perf_event_attr attrs[MOST_CORE_PMUS];
    size_t kinds = core_pmus_spread(
        &(struct perf_event_attr){.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_INSTRUCTIONS},
        attrs);
    AUTO_ERROR struct error *error = NULL;
    VECTOR_FOR_EACH(pid, &counters->family.members)
        for (size_t i = 0; i < kinds && !error; i++)
            error = counters_add_event(counters, *pid, &attrs[i], "instructions");
    counters->core_kinds = kinds;
    if (error)
        counters_drop_events(counters);
    return counters->events.count;
}

static void update_account(struct counters *counters, pid_t pid)
{
    struct task_stat stat;
    clockid_t clock = 0;
    uint64_t own = clock_getcpuclockid(pid, &clock) ? 0 : clock_read(clock);
    if (!own || !task_stat_read(pid, 0, &stat))
        return;
    if (!counters->family.adopts_children)
        stat.children_user_time = stat.children_system_time = 0;
    union map_value *slot = map_slot(&counters->accounts, (uint64_t)pid, 0);
    slot->pointer = slot->pointer ?: xmalloc(sizeof(struct account));
    *(struct account *)slot->pointer = (struct account){
        stat.parent, (double)(own + stat.children_user_time + stat.children_system_time) / SECOND,
        (double)(stat.user_time + stat.children_user_time) / SECOND, true};
}

static struct counts read_accounts(struct counters *counters)
{
    if (family_may_have_grown(&counters->family))
        family_search(&counters->family);
    VECTOR_FOR_EACH(pid, &counters->family.members)
        update_account(counters, *pid);
    struct counts sum = {0};
    struct map alive = {0};
    MAP_FOR_EACH(entry, &counters->accounts) {
        struct account *account = entry->value.pointer;
        if (account->is_alive) {
            sum.cpu_seconds += account->cpu_seconds;
            sum.user_seconds += account->user_seconds;
            account->is_alive = false;
            map_slot(&alive, entry->key, 0)->pointer = TAKE(entry->value.pointer);
        } else if (!counters->family.adopts_children ||
                   !map_find(&counters->accounts, (uint64_t)account->parent, 0)) {
            counters->departed[0] += account->cpu_seconds;
            counters->departed[1] += account->user_seconds;
        }
    }
    map_free_all(&counters->accounts);
    counters->accounts = alive;
    return (struct counts){sum.cpu_seconds + counters->departed[0],
                           sum.user_seconds + counters->departed[1], 0};
}

struct counts counters_read(struct counters *counters)
{
    struct counts counts = read_accounts(counters);
    struct perf_count sum = {0}, count;
    VECTOR_FOR_EACH(fd, &counters->events) {
        if (!perf_read(*fd, READ_FORMAT, &count))
            continue;
        sum.value += count.value;
        sum.time_enabled += count.time_enabled;
        sum.time_running += count.time_running;
    }
    counts.work = (double)sum.value;
    if (!counters->core_kinds || !sum.time_running)
        return counts;
    // Their own clock is exact. They are scaled up for the time in which they shared the hardware.
    counts.cpu_seconds = (double)sum.time_enabled / (double)counters->core_kinds / SECOND;
    counts.work *= counts.cpu_seconds * SECOND / (double)sum.time_running;
    return counts;
}
