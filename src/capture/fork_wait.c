#include "capture/fork_wait.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/perf/event.h"

// Far more CPU time than a fork takes, apart from copying the page tables. It is no longer because
// the threads that are born meanwhile get their events twice.
#define FORK_CPU_TIME MILLISECOND
#define PAUSE (250 * MICROSECOND)

struct busy_thread {
    pid_t tid;
    int clock_fd;
};

static const struct perf_event_attr clock_attr = {.size = sizeof(clock_attr),
                                                  .type = PERF_TYPE_SOFTWARE,
                                                  .config = PERF_COUNT_SW_TASK_CLOCK,
                                                  .exclude_kernel = 1,
                                                  .exclude_hv = 1};

static bool is_busy(pid_t tid)
{
    struct task_stat stat;
    return task_stat_read(tid, tid, &stat) && (stat.state == 'R' || stat.state == 'D');
}

// Reading pagemap takes the lock that a fork holds while it copies them.
static void wait_for_page_tables(pid_t tid)
{
    AUTO_CLOSE int fd = pagemap_open(tid);
    uint64_t entry;
    if (fd >= 0)
        pagemap_read(fd, 0, &entry, 1);
}

static bool may_be_forking(const struct busy_thread *thread)
{
    struct perf_count cpu_time;
    return perf_read(thread->clock_fd, clock_attr.read_format, &cpu_time) &&
           cpu_time.value < FORK_CPU_TIME && is_busy(thread->tid);
}

void wait_for_forks(const pid_vector *tids, uint64_t deadline)
{
    VECTOR(struct busy_thread) busy = {0};
    VECTOR_FOR_EACH(tid, tids) {
        if (!is_busy(*tid))
            continue;
        wait_for_page_tables(*tid);
        struct perf_target where = {.scope = SCOPE_TASK, .tid = *tid, .cpu = -1};
        VECTOR_PUSH(&busy, (struct busy_thread){*tid, perf_open(&clock_attr, &where, -1)});
    }
    VECTOR_FOR_EACH(thread, &busy) {
        while (clock_now() < deadline && may_be_forking(thread))
            nanosleep(&(struct timespec){.tv_nsec = PAUSE}, NULL);
        close_fd(&thread->clock_fd);
    }
    VECTOR_FREE(&busy);
}
