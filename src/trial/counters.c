#include "pagesnoop/trial/counters.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/perf/event.h"

#include <errno.h>
#include <unistd.h>

#define COUNTER(kind, event)                                                            \
    {                                                                                   \
        .type = (kind), .size = sizeof(struct perf_event_attr), .config = (event),      \
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING, \
        .inherit = 1, .exclude_kernel = 1, .exclude_hv = 1                              \
    }

// The clock counts the kernel's time all the same. The kernel's instructions are no work of the
// program's: fewer faults would read as less done.
static const struct perf_event_attr clock_attr =
    COUNTER(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
static const struct perf_event_attr instructions_attr =
    COUNTER(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);

static void drop_instructions(struct counters *counters)
{
    VECTOR_FOR_EACH(fd, &counters->instructions)
        close(*fd);
    VECTOR_FREE(&counters->instructions);
}

static struct error *add_thread(struct counters *counters, pid_t tid, bool *with_instructions)
{
    struct perf_target where = {.scope = SCOPE_TASK, .tid = tid, .cpu = -1};
    int fd = perf_open(&clock_attr, &where, -1);
    if (fd < 0)
        return errno == ESRCH ? NULL : perf_open_error(errno, &clock_attr, &where, "the CPU clock");
    VECTOR_PUSH(&counters->clocks, fd);
    fd = *with_instructions ? perf_open(&instructions_attr, &where, -1) : -1;
    if (fd >= 0) {
        VECTOR_PUSH(&counters->instructions, fd);
    } else if (*with_instructions && errno != ESRCH) {
        *with_instructions = false;
        drop_instructions(counters);
    }
    return NULL;
}

struct error *counters_init(struct counters *counters, const pid_vector *pids,
                            bool with_instructions)
{
    *counters = (struct counters){0};
    pid_vector tids = {0};
    VECTOR_FOR_EACH(pid, pids)
        tasks_list_threads(*pid, &tids);
    struct error *error = NULL;
    for (size_t i = 0; i < tids.count && !error; i++)
        error = add_thread(counters, tids.items[i], &with_instructions);
    VECTOR_FREE(&tids);
    return error;
}

void counters_deinit(struct counters *counters)
{
    drop_instructions(counters);
    VECTOR_FOR_EACH(fd, &counters->clocks)
        close(*fd);
    VECTOR_FREE(&counters->clocks);
}

// Scaled up for the time that it had to share the hardware.
static double value_of(int fd, const struct perf_event_attr *attr)
{
    struct perf_count count;
    if (!perf_read(fd, attr->read_format, &count) || !count.time_running)
        return 0;
    return (double)count.value * (double)count.time_enabled / (double)count.time_running;
}

struct counts counters_read(const struct counters *counters)
{
    struct counts counts = {0};
    VECTOR_FOR_EACH(fd, &counters->clocks)
        counts.cpu_seconds += value_of(*fd, &clock_attr) / SECOND;
    VECTOR_FOR_EACH(fd, &counters->instructions)
        counts.instructions += value_of(*fd, &instructions_attr);
    return counts;
}
