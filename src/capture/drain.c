#include "capture/drain.h"

#include "pagesnoop/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

// Page sizes are looked up after the drain, so the pace bounds how much of a mapping's last
// moments goes unknown. It is fastest as a command starts, since that may be short. Waking up with
// cold caches is dear, so it slows down while no mapping or task comes or goes.
#define EARLY_PERIOD (1500 * MILLISECOND)
#define EARLY_PACE (5 * MILLISECOND)
#define PACE (12 * MILLISECOND)
#define CALM_PACE (48 * MILLISECOND)
#define CALM_AFTER (500 * MILLISECOND)
#define STILL_PACE (96 * MILLISECOND)
#define STILL_AFTER (3 * SECOND)
// The worker holds two rounds' samples, so many busy CPUs keep the pace up as well.
#define BUSY_BYTES_A_SECOND (16 * MIB)
#define LONGEST_SILENCE (90 * MILLISECOND)
#define SMALLEST_QUEUE (16 * MIB)

enum {
    WATCH_STOP,
    WATCH_LIFELINE,
    WATCH_FIRST_RING
};

struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure ? error_errno(failure, "cannot start a thread") : NULL;
}

// All must hang up, so it is enough to watch one at a time.
static int living_lifeline(struct drain *drain)
{
    const struct events *events = drain->events;
    for (; drain->dead_lifelines < events->lifelines.count; drain->dead_lifelines++) {
        struct pollfd lifeline = {.fd = events->lifelines.items[drain->dead_lifelines]};
        if (poll(&lifeline, 1, 0) <= 0)
            return lifeline.fd;
    }
    drain->abandoned_at = events->lifelines.count ? clock_now() : 0;
    return -1;
}

// While the queue is full the rings fill, and the kernel counts what they lose.
static void enqueue(struct drain *drain, bool last, uint64_t *last_call)
{
    size_t drained = 0;
    uint64_t previous = drain->complete_to;
    pthread_mutex_lock(&drain->lock);
    if (last || drain->queue.size < max_u64(SMALLEST_QUEUE, rings_total_size(drain->rings))) {
        drain->complete_to = clock_now();
        drained = rings_drain(drain->rings, &drain->queue);
    }
    drain->ended = last;
    if (drained * (SECOND / BUSY_BYTES_A_SECOND) > drain->complete_to - previous)
        drain->last_busy = drain->complete_to;
    bool call = last || drained || drain->complete_to > *last_call + LONGEST_SILENCE;
    if (call)
        *last_call = drain->complete_to;
    drain->ready |= call;
    pthread_mutex_unlock(&drain->lock);
    if (call)
        pthread_cond_signal(&drain->filled);
}

static struct timespec next_pause(const struct drain *drain, uint64_t now)
{
    uint64_t restless = max_u64(drain->start_time, max_u64(drain->last_change, drain->last_busy));
    uint64_t pause = PACE;
    if (now > restless + CALM_AFTER)
        pause = now > restless + STILL_AFTER ? STILL_PACE : CALM_PACE;
    if (drain->events->start_on_exec && now < drain->start_time + EARLY_PERIOD)
        pause = EARLY_PACE;
    if (drain->abandoned_at && now < drain->abandoned_at + PACE) // the command's status is due
        pause = MILLISECOND / 4;
    if (drain->deadline)
        pause = min_u64(pause, drain->deadline - min_u64(now, drain->deadline));
    return (struct timespec){.tv_nsec = (long)pause};
}

static bool has_ended(struct drain *drain, uint64_t now)
{
    return (drain->deadline && now >= drain->deadline) ||
           (drain->follows_threads && drain->abandoned_at) || launch_poll(drain->launch);
}

static void *run(void *argument)
{
    struct drain *drain = argument;
    size_t count = WATCH_FIRST_RING + drain->rings->all.count;
    AUTO_FREE struct pollfd *watched = xcalloc(count, sizeof(*watched));
    watched[WATCH_STOP] = (struct pollfd){.fd = drain->stop_fd, .events = POLLIN};
    // Polling it clears the wake-up of the ring that it shares, so it must report that too.
    watched[WATCH_LIFELINE] = (struct pollfd){.fd = living_lifeline(drain), .events = POLLIN};
    for (size_t i = WATCH_FIRST_RING; i < count; i++)
        watched[i] = (struct pollfd){.fd = drain->rings->all.items[i - WATCH_FIRST_RING].fd,
                                     .events = POLLIN};

    uint64_t last_call = 0;
    for (uint64_t now = clock_now(); !has_ended(drain, now); now = clock_now()) {
        enqueue(drain, false, &last_call);
        struct timespec pause = next_pause(drain, now);
        if (ppoll(watched, count, &pause, NULL) <= 0)
            continue;
        if (watched[WATCH_STOP].revents)
            break;
        if (watched[WATCH_LIFELINE].revents & ~POLLIN)
            watched[WATCH_LIFELINE].fd = living_lifeline(drain);
    }
    pthread_mutex_lock(&drain->lock);
    events_stop(drain->events);
    pthread_mutex_unlock(&drain->lock);
    enqueue(drain, true, &last_call);
    return NULL;
}

struct error *drain_start(struct drain *drain)
{
    drain->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (drain->stop_fd < 0)
        return error_errno(errno, "cannot start the poll loop");
    pthread_mutex_init(&drain->lock, NULL);
    pthread_cond_init(&drain->filled, NULL);
    struct error *error = thread_start(&drain->thread, run, drain);
    drain->running = !error;
    if (error)
        close_fd(&drain->stop_fd);
    return error;
}

struct error *drain_add_cpu(struct drain *drain, unsigned cpu)
{
    pthread_mutex_lock(&drain->lock);
    struct error *error = drain->ended ? NULL : events_add_cpu(drain->events, cpu);
    pthread_mutex_unlock(&drain->lock);
    return error;
}

void drain_stop(struct drain *drain)
{
    if (drain->running)
        eventfd_write(drain->stop_fd, 1);
}

bool drain_take(struct drain *drain, struct buffer *records, uint64_t *complete_to)
{
    struct buffer emptied = *records;
    emptied.size = 0;
    pthread_mutex_lock(&drain->lock);
    while (!drain->ready)
        pthread_cond_wait(&drain->filled, &drain->lock);
    *records = drain->queue;
    drain->queue = emptied;
    drain->ready = false;
    *complete_to = drain->complete_to;
    bool more = !drain->ended;
    pthread_mutex_unlock(&drain->lock);
    return more;
}

void drain_deinit(struct drain *drain)
{
    if (!drain->running)
        return;
    drain_stop(drain);
    pthread_join(drain->thread, NULL);
    drain->running = false;
    close_fd(&drain->stop_fd);
    buffer_deinit(&drain->queue);
    pthread_cond_destroy(&drain->filled);
    pthread_mutex_destroy(&drain->lock);
}
