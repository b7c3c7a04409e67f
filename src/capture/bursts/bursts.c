#include "capture/bursts/bursts.h"

#include "pagesnoop/perf/access.h"

#include <errno.h>

// The rings are not polled during a burst, but emptied this often.
#define DRAIN_PACE (4 * MILLISECOND)

enum {
    // Each takes some microseconds to open and to close.
    MOST_EVENTS = 128,
    FEWEST_THREADS = 6,
};

void span_destroy(struct span *span)
{
    if (!span)
        return;
    VECTOR_FREE(&span->timer_ids);
    map_deinit(&span->weights);
    if (span->filter)
        target_filter_deinit(span->filter);
    free(span->filter);
    free(span->failure);
    free(span);
}

void bursts_init(struct bursts *bursts, uint64_t start_time)
{
    const struct sampling_plan *plan = bursts->events->plan;
    unsigned cpus = bursts->events->rings->set_size;
    struct perf_access access; // the kernel counts its limit by the tick, so leave room
    perf_access_read(&access);
    uint64_t seed = hash_u64(start_time);
    schedule_init(
        &bursts->schedule,
        &(struct schedule_options){
            .scope = plan->scope,
            .cpus = cpus,
            .start_time = start_time,
            .seed = seed,
            .usual_period = SECOND / plan->events[0].description.frequency,
            .shortest_period = access.max_sample_rate ? 2 * SECOND / access.max_sample_rate : 0,
            // Its side band stays, and could not tell who inherits a second set.
            .never_resumes = plan->fault_event_count});
    bursts->meter = (struct load_meter){.attr = &plan->events[0].attr,
                                        .is_by_thread = plan->scope == SCOPE_TASK};
    VECTOR_FOR_EACH(event, &bursts->events->all)
        if (event->role == EVENT_FAULT_RECORDS)
            map_slot(&bursts->meter.fault_ids, event->id, 0);
    bursts->choice = (struct thread_choice){
        .most = max_u64(MOST_EVENTS / (cpus + 1), FEWEST_THREADS), .draws = ~seed};
    bursts->measured_to = start_time;
}

void bursts_deinit(struct bursts *bursts)
{
    load_meter_deinit(&bursts->meter);
    thread_choice_deinit(&bursts->choice);
}

static void learn_of_threads(struct bursts *bursts)
{
    VECTOR_FOR_EACH(run, &bursts->meter.runs)
        thread_choice_learn(&bursts->choice, run->root, run->run_time);
}

// A child that is known from its fork stays known when its parent exits.
static struct load measure(struct bursts *bursts, const struct load_window *window,
                           struct buffer *records, size_t offset)
{
    struct load load = load_measure(&bursts->meter, window, records, offset);
    struct family *family = &bursts->attachment->family;
    VECTOR_FOR_EACH(pid, &bursts->meter.children)
        if (family->adopts_children)
            family_add(family, (pid_t)*pid);
    return load;
}

bool bursts_measure(struct bursts *bursts, struct buffer *records, size_t offset, uint64_t now)
{
    struct load_window window = {.from = bursts->measured_to, .to = now};
    struct load load = measure(bursts, &window, records, offset);
    bursts->measured_to = now;
    return !bursts->is_paused &&
           (schedule_must_pause(&bursts->schedule, &load, now) || bursts->has_failed);
}

void bursts_follow_pace(struct bursts *bursts, uint64_t now)
{
    enum pace pace = bursts->pace;
    if (pace == bursts->schedule.pace)
        return;
    schedule_set_pace(&bursts->schedule, pace, now);
    bursts->next = schedule_next_burst(&bursts->schedule, now);
}

struct span *bursts_pause(struct bursts *bursts)
{
    learn_of_threads(bursts);
    pthread_mutex_lock(bursts->events_lock);
    events_pause(bursts->events);
    pthread_mutex_unlock(bursts->events_lock);
    uint64_t now = clock_now();
    bursts->is_paused = true;
    bursts->next = schedule_next_burst(&bursts->schedule, now);
    struct span span = {.fact = {.time = now, .length = optional_of(0)}, .end = now};
    return xmemdup(&span, sizeof(span));
}

// Only a side band of its own can keep a filter up to date.
static struct error *open_events(struct bursts *bursts, struct events *events,
                                 struct thread_choice *choice, struct span *span)
{
    if (events->plan->scope != SCOPE_TASK)
        return events_copy_wide_roots(events, bursts->events);
    span->filter = xcalloc(1, sizeof(*span->filter));
    struct error *error =
        attachment_reopen(bursts->attachment, bursts->target, events, span->filter, choice);
    if (bursts->events->plan->fault_event_count) {
        target_filter_deinit(span->filter);
        free(TAKE(span->filter));
    }
    if (!error || error->errnum != ESRCH)
        return error;
    bursts->target_is_gone = !choice || !choice->one_chance.count;
    error_destroy(error);
    return NULL;
}

static struct span *resume(struct bursts *bursts)
{
    struct span *span = xmemdup(&(struct span){.end = UINT64_MAX}, sizeof(*span));
    struct events *events = bursts->events;
    pthread_mutex_lock(bursts->events_lock);
    AUTO_ERROR struct error *error = events_resume(events);
    if (!error && events->plan->scope == SCOPE_TASK)
        error = open_events(bursts, events, NULL, span);
    error = error ?: events_start(events);
    events_take_ids(events, &span->timer_ids);
    span->fact.time = bursts->measured_to = clock_now();
    bursts->resumes = bursts->is_paused = false;
    pthread_mutex_unlock(bursts->events_lock);
    // There may be too many threads by now. It then pauses again, for good.
    bursts->schedule.options.never_resumes = bursts->has_failed = error;
    return span;
}

// One event on each CPU is both the timer and the side band.
static struct sampling_plan plan_of_burst(const struct sampling_plan *usual, uint64_t period)
{
    struct sampling_plan plan = *usual;
    struct perf_event_attr *attr = &plan.events[0].attr;
    attr->freq = 0;
    attr->sample_period = period;
    if (!usual->fault_event_count)
        perf_attr_add_sideband(attr);
    plan.fault_event_count = 0;
    return plan;
}

static void wait_out(struct rings *rings, uint64_t end, struct buffer *records)
{
    for (uint64_t now = clock_now(); now < end; now = clock_now()) {
        nanosleep(&(struct timespec){.tv_nsec = (long)min_u64(end - now, DRAIN_PACE)}, NULL);
        if (end - now > DRAIN_PACE)
            rings_drain(rings, records);
    }
}

// Closes the timers in the order of their opening. Returns the mean time for which they were open.
static uint64_t close_timers(struct events *events, const struct span *span, struct map *timers)
{
    uint64_t longest = 0, sum = 0, count = 0;
    VECTOR_FOR_EACH(event, &events->all) {
        if (event->role != EVENT_SAMPLING)
            continue;
        close_fd(&event->fd);
        struct timer_event timer = {event->opened_at, clock_now(), (uint32_t)event->tid};
        map_slot(timers, event->id, 0)->pointer = xmemdup(&timer, sizeof(timer));
        longest = max_u64(longest, timer.to - timer.from);
        // A thread that was born meanwhile has not missed what went before.
        if (!span->filter || !map_find(&span->filter->root_of_thread, timer.root, 0)) {
            sum += timer.to - timer.from;
            count++;
        }
    }
    return count ? sum / count : longest;
}

static void weigh(struct bursts *bursts, struct span *span)
{
    double scale = (double)bursts->next.slot / (double)max_u64(span->fact.length.value, 1);
    VECTOR_FOR_EACH(run, &bursts->meter.runs) {
        double own_scale = scale * thread_choice_weight(&bursts->choice, run->root);
        if (run->samples)
            map_slot(&span->weights, run->id, run->tid)->number =
                (uint64_t)(own_scale * (double)timer_run_weight(run, bursts->next.period));
    }
}

static struct span *take_burst(struct bursts *bursts, struct buffer *records)
{
    struct planned_burst *planned = &bursts->next;
    struct span *span = xcalloc(1, sizeof(*span));
    struct sampling_plan plan = plan_of_burst(bursts->events->plan, planned->period);
    struct events events = {.plan = &plan,
                            .rings = bursts->events->rings,
                            .cpus = bursts->events->cpus,
                            .is_burst = true,
                            .started = true};
    uint64_t cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    AUTO_ERROR struct error *error = open_events(bursts, &events, &bursts->choice, span);
    span->failure = error ? xstrdup(error->message) : NULL;
    uint64_t start = events.all.count ? events.all.items[0].opened_at : clock_now();
    wait_out(events.rings, clock_now() + planned->length, records);

    AUTO(map_free_all) struct map timers = {0};
    uint64_t length = close_timers(&events, span, &timers);
    events_take_ids(&events, &span->timer_ids);
    events_deinit(&events);
    span->end = clock_now();
    rings_drain(events.rings, records);
    struct load_window window = {start, span->end, planned->period, &timers};
    struct load load = measure(bursts, &window, records, 0);
    span->fact = (struct burst){.time = start,
                                .length = optional_of(length),
                                .slot = bursts->schedule.slot_length,
                                .run_time = load.run_time,
                                .unsampled = load.unsampled};
    weigh(bursts, span);
    learn_of_threads(bursts);

    struct burst_cost cost = {clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_time,
                              length - min_u64(planned->length, length) +
                                  atomic_exchange(&bursts->probed_time, 0)};
    bursts->resumes = schedule_may_resume(&bursts->schedule, &load, &cost);
    *planned = bursts->resumes ? (struct planned_burst){.time = bursts->schedule.slot_end}
                               : schedule_next_burst(&bursts->schedule, span->end);
    return span;
}

struct span *bursts_run(struct bursts *bursts, struct buffer *records)
{
    return bursts->resumes ? resume(bursts) : take_burst(bursts, records);
}
