#include "capture/cpu_watch.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/perf/event.h"

static const struct perf_event_attr idle_attr = {.size = sizeof(idle_attr),
                                                 .type = PERF_TYPE_SOFTWARE,
                                                 .config = PERF_COUNT_SW_DUMMY,
                                                 .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
                                                 .exclude_kernel = 1,
                                                 .exclude_hv = 1};

static struct watched_cpu open_on(unsigned cpu)
{
    struct perf_target where = {.scope = SCOPE_CPU, .cpu = (int)cpu};
    return (struct watched_cpu){.cpu = cpu, .fd = perf_open(&idle_attr, &where, -1)};
}

void cpu_watch_init(struct cpu_watch *watch, const struct cpu_list *cpus)
{
    *watch = (struct cpu_watch){0};
    CPU_LIST_FOR_EACH(cpu, cpus)
        VECTOR_PUSH(&watch->cpus, open_on((unsigned)cpu));
}

void cpu_watch_deinit(struct cpu_watch *watch)
{
    VECTOR_FOR_EACH(watched, &watch->cpus)
        close_fd(&watched->fd);
    VECTOR_FREE(&watch->cpus);
}

static uint64_t time_enabled(const struct watched_cpu *watched)
{
    struct perf_count count = {0};
    perf_read(watched->fd, idle_attr.read_format, &count);
    return count.time_enabled;
}

// The clock may be coarse, so one that seems to stand is given a tick.
static bool has_stopped(const struct watched_cpu *watched)
{
    uint64_t before = time_enabled(watched);
    if (time_enabled(watched) != before)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = 10 * MILLISECOND}, NULL);
    return time_enabled(watched) == before;
}

bool cpu_watch_check(struct cpu_watch *watch, struct cpu_list *returned)
{
    bool changed = false;
    *returned = (struct cpu_list){0};
    VECTOR_FOR_EACH(watched, &watch->cpus) {
        if (watched->fd >= 0 && !has_stopped(watched))
            continue;
        changed |= watched->fd >= 0;
        close_fd(&watched->fd);
        *watched = open_on(watched->cpu);
        if (watched->fd >= 0)
            cpu_list_add(returned, watched->cpu);
    }
    return changed || cpu_list_count(returned);
}
