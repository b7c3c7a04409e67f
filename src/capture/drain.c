#include "capture/drain.h"

#include "pagesnoop/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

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
    WATCH_WAKE,
    WATCH_LIFELINE,
    WATCH_COMMAND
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
    if (events->lifelines.count && !drain->abandoned_at)
        drain->abandoned_at = clock_now();
    return -1;
}

static bool is_paused(const struct drain *drain)
{
    return drain->bursts && drain->bursts->is_paused;
}

static bool has_room(const struct drain *drain)
{
    return drain->queue.records.size < max_u64(SMALLEST_QUEUE, rings_total_size(drain->rings));
}

// Ends a hold of the lock.
static void release(struct drain *drain, bool has_news)
{
    bool call = has_news || drain->queue.complete_to > drain->last_call + LONGEST_SILENCE;
    if (call)
        drain->last_call = drain->queue.complete_to;
    drain->ready |= call;
    pthread_mutex_unlock(&drain->lock);
    if (call)
        pthread_cond_signal(&drain->filled);
}

// Returns whether sampling must pause.
static bool copy_rings(struct drain *drain)
{
    struct round *queue = &drain->queue;
    uint64_t previous = queue->complete_to;
    size_t before = queue->records.size;
    queue->complete_to = clock_now();
    size_t drained = rings_drain(drain->rings, &queue->records);
    if (drained * (SECOND / BUSY_BYTES_A_SECOND) > queue->complete_to - previous)
        drain->last_busy = queue->complete_to;
    return drain->bursts &&
           bursts_measure(drain->bursts, &queue->records, before, queue->complete_to);
}

static void begin_span(struct drain *drain, struct span *span)
{
    struct round *queue = &drain->queue;
    VECTOR_PUSH(&queue->spans, (struct span_start){queue->records.size, queue->complete_to, span});
    drain->dead_lifelines = 0;
    drain->has_new_events = true;
}

// On a busy CPU a burst lasts until we get to end it. A short slice helps on newer kernels, and so
// does a higher priority where that is allowed and the user has not chosen one.
static void ask_to_wake_promptly(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attr = {0};
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
        return;
    attr.runtime = 600 * MICROSECOND; // enough to open or close a burst
    syscall(SYS_sched_setattr, 0, &attr, 0);
    attr.nice = attr.nice ?: -15;
    syscall(SYS_sched_setattr, 0, &attr, 0);
}

// While the queue is full the rings fill, and the kernel counts what they lose.
static void enqueue(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    size_t before = drain->queue.records.size;
    if (has_room(drain) && copy_rings(drain)) {
        ask_to_wake_promptly();
        struct span *pause = bursts_pause(drain->bursts);
        copy_rings(drain);
        begin_span(drain, pause);
    }
    release(drain, drain->queue.records.size > before);
}

static void enqueue_burst(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    bool may_run = has_room(drain);
    if (may_run)
        copy_rings(drain);
    pthread_mutex_unlock(&drain->lock);
    if (!may_run) {
        drain->bursts->next.time = clock_now() + PACE;
        return;
    }
    AUTO_BUFFER struct buffer records = {0};
    struct span *span = bursts_run(drain->bursts, &records);
    pthread_mutex_lock(&drain->lock);
    begin_span(drain, span);
    buffer_append(&drain->queue.records, records.bytes, records.size);
    if (is_paused(drain))
        drain->queue.complete_to = drain->last_burst = span->end;
    if (drain->bursts->target_is_gone && !drain->abandoned_at)
        drain->abandoned_at = clock_now();
    release(drain, true);
}

static struct timespec next_pause(const struct drain *drain, uint64_t now)
{
    uint64_t restless = max_u64(drain->start_time, max_u64(drain->last_change, drain->last_busy));
    uint64_t pause = PACE;
    if (now > restless + CALM_AFTER)
        pause = now > restless + STILL_AFTER ? STILL_PACE : CALM_PACE;
    if (!drain->follows_threads && now < drain->start_time + EARLY_PERIOD)
        pause = EARLY_PACE;
    if (is_paused(drain)) {
        uint64_t due = drain->bursts->next.time;
        // A watcher needs one round after a burst, for its probes, and then none until the next.
        bool may_sleep = drain->bursts->schedule.pace && now >= drain->last_burst + STILL_PACE;
        if (!drain->events->plan->fault_event_count)
            pause = may_sleep ? UINT64_MAX : STILL_PACE;
        pause = min_u64(pause, due - min_u64(now, due));
    }
    if (drain->abandoned_at && now < drain->abandoned_at + PACE) // the command's status is due
        pause = MILLISECOND / 4;
    if (drain->deadline)
        pause = min_u64(pause, drain->deadline - min_u64(now, drain->deadline));
    return (struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)};
}

static bool has_ended(struct drain *drain, uint64_t now)
{
    return (drain->deadline && now >= drain->deadline) ||
           (drain->follows_threads && drain->abandoned_at) || launch_poll(drain->launch);
}

typedef VECTOR(struct pollfd) poll_set;

static void watch_events(struct drain *drain, int command_fd, poll_set *watched)
{
    watched->count = 0;
    VECTOR_PUSH(watched, (struct pollfd){.fd = drain->wake_fd, .events = POLLIN});
    // Polling it clears the wake-up of the ring that it shares, so it must report that too.
    VECTOR_PUSH(watched, (struct pollfd){.fd = living_lifeline(drain), .events = POLLIN});
    VECTOR_PUSH(watched, (struct pollfd){.fd = command_fd, .events = POLLIN});
    VECTOR_FOR_EACH(ring, &drain->rings->all)
        VECTOR_PUSH(watched, (struct pollfd){.fd = ring->fd, .events = POLLIN});
    drain->has_new_events = false;
}

static void *run(void *argument)
{
    struct drain *drain = argument;
    AUTO_CLOSE int command_fd =
        drain->launch->pid ? (int)syscall(SYS_pidfd_open, drain->launch->pid, 0) : -1;
    poll_set watched = {0};
    for (uint64_t now = clock_now(); !has_ended(drain, now); now = clock_now()) {
        if (drain->bursts)
            bursts_follow_pace(drain->bursts, now);
        if (is_paused(drain) && now >= drain->bursts->next.time)
            enqueue_burst(drain);
        else
            enqueue(drain);
        if (!watched.count || drain->has_new_events)
            watch_events(drain, command_fd, &watched);
        struct timespec pause = next_pause(drain, clock_now());
        if (ppoll(watched.items, watched.count, &pause, NULL) <= 0)
            continue;
        if (watched.items[WATCH_WAKE].revents && !eventfd_read(drain->wake_fd, &(eventfd_t){0}) &&
            drain->stopping)
            break;
        if (watched.items[WATCH_LIFELINE].revents & ~POLLIN)
            watched.items[WATCH_LIFELINE].fd = living_lifeline(drain);
        if (watched.items[WATCH_COMMAND].revents)
            watched.items[WATCH_COMMAND].fd = -1;
    }
    VECTOR_FREE(&watched);
    pthread_mutex_lock(&drain->events_lock);
    events_stop(drain->events);
    pthread_mutex_unlock(&drain->events_lock);
    pthread_mutex_lock(&drain->lock);
    copy_rings(drain);
    drain->ended = true;
    release(drain, true);
    return NULL;
}

struct error *drain_start(struct drain *drain)
{
    drain->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (drain->wake_fd < 0)
        return error_errno(errno, "cannot start the poll loop");
    pthread_mutex_init(&drain->events_lock, NULL);
    pthread_mutex_init(&drain->lock, NULL);
    pthread_cond_init(&drain->filled, NULL);
    struct error *error = thread_start(&drain->thread, run, drain);
    drain->running = !error;
    if (error)
        close_fd(&drain->wake_fd);
    return error;
}

void drain_wake(struct drain *drain)
{
    if (drain->running)
        eventfd_write(drain->wake_fd, 1);
}

void drain_stop(struct drain *drain)
{
    drain->stopping = true;
    drain_wake(drain);
}

bool drain_take(struct drain *drain, struct round *round)
{
    struct round emptied = *round;
    emptied.records.size = emptied.spans.count = 0;
    pthread_mutex_lock(&drain->lock);
    while (!drain->ready)
        pthread_cond_wait(&drain->filled, &drain->lock);
    *round = drain->queue;
    drain->queue = emptied;
    drain->queue.complete_to = round->complete_to;
    drain->ready = false;
    bool more = !drain->ended;
    pthread_mutex_unlock(&drain->lock);
    return more;
}

void round_deinit(struct round *round)
{
    buffer_deinit(&round->records);
    VECTOR_FOR_EACH(start, &round->spans)
        span_destroy(start->span);
    VECTOR_FREE(&round->spans);
}

void drain_deinit(struct drain *drain)
{
    if (!drain->running)
        return;
    drain_stop(drain);
    pthread_join(drain->thread, NULL);
    drain->running = false;
    close_fd(&drain->wake_fd);
    round_deinit(&drain->queue);
    pthread_cond_destroy(&drain->filled);
    pthread_mutex_destroy(&drain->lock);
    pthread_mutex_destroy(&drain->events_lock);
}
