#include "pagesnoop/trial/counters.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/perf/event.h"
#include "pagesnoop/perf/pmu.h"

#include <errno.h>
#include <unistd.h>

#define COUNTER(kind, event)                                                            \
    {                                                                                   \
        .type = (kind), .size = sizeof(struct perf_event_attr), .config = (event),      \
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING, \
        .inherit = 1, .exclude_kernel = 1, .exclude_hv = 1, .exclude_guest = 1          \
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

// One counter for each kind of core, or none.
struct instruction_attrs {
    struct perf_event_attr items[MOST_CORE_PMUS];
    size_t count;
};

static struct error *add_thread(struct counters *counters, pid_t tid,
                                struct instruction_attrs *attrs)
{
    struct perf_target where = {.scope = SCOPE_TASK, .tid = tid, .cpu = -1};
    int fd = perf_open(&clock_attr, &where, -1);
    if (fd < 0)
        return errno == ESRCH ? NULL : perf_open_error(errno, &clock_attr, &where, "the CPU clock");
    VECTOR_PUSH(&counters->clocks, fd);
    for (size_t i = 0; i < attrs->count; i++) {
        fd = perf_open(&attrs->items[i], &where, -1);
        if (fd >= 0) {
            VECTOR_PUSH(&counters->instructions, fd);
        } else if (errno != ESRCH) {
            attrs->count = 0;
            drop_instructions(counters);
        }
    }
    return NULL;
}

struct error *counters_init(struct counters *counters, const pid_vector *pids,
                            bool with_instructions)
{
    *counters = (struct counters){0};
    struct instruction_attrs attrs = {0};
    if (with_instructions)
        attrs.count = core_pmus_spread(&instructions_attr, attrs.items);
    pid_vector tids = {0};
    VECTOR_FOR_EACH(pid, pids)
        tasks_list_threads(*pid, &tids);
    struct error *error = NULL;
    for (size_t i = 0; i < tids.count && !error; i++)
        error = add_thread(counters, tids.items[i], &attrs);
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

static void add_count(int fd, struct perf_count *sum)
{
    struct perf_count count;
    if (!perf_read(fd, clock_attr.read_format, &count))
        return;
    sum->value += count.value;
    sum->time_running += count.time_running;
}

struct counts counters_read(const struct counters *counters)
{
    struct perf_count clocks = {0}, instructions = {0};
    VECTOR_FOR_EACH(fd, &counters->clocks)
        add_count(*fd, &clocks);
    VECTOR_FOR_EACH(fd, &counters->instructions)
        add_count(*fd, &instructions);
    // Scaled up for the time in which they had to share the hardware.
    double scale = instructions.time_running
                       ? (double)clocks.time_running / (double)instructions.time_running
                       : 0;
    return (struct counts){(double)clocks.value / SECOND, (double)instructions.value * scale};
}
