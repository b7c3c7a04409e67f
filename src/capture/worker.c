#include "capture/worker.h"

#include "capture/live_inspector.h"
#include "capture/period_control.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pipeline/pipeline.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>

#define ADVANCE_INTERVAL (90 * MILLISECOND)
#define FIRST_SHRINK_AFTER (250 * MILLISECOND)

enum {
    TOTALS_SHARE = 500
};

struct stream {
    struct worker *worker;
    uint64_t start_time;
    struct publisher publisher;
    struct live_inspector *live;
    struct pipeline *pipeline;
    struct buffer records;
    size_t known_events;
    uint64_t next_advance, next_totals;
    uint64_t silent_since, next_shrink;
    struct rate_limiter totals_limiter, period_limiter, cpu_limiter;
    struct period_control periods;
    uint64_t set_period, shortest_period;
};

static void add_event_ids(struct stream *stream)
{
    const struct events *events = stream->worker->drain->events;
    for (; stream->known_events < events->all.count; stream->known_events++) {
        const struct open_event *event = &events->all.items[stream->known_events];
        if (event->role == EVENT_SAMPLING || event->role == EVENT_ORIGINS)
            pipeline_add_id(stream->pipeline, event->id, 1 + event->planned);
    }
}

static void open_stream(struct stream *stream)
{
    const struct worker *worker = stream->worker;
    const struct events *events = worker->drain->events;
    const struct sampling_plan *plan = events->plan;
    struct utsname names = {0};
    uname(&names);
    struct header header = {
        .architecture = names.machine,
        .big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
        .base_page_size = machine_base_page_size(),
        .pmd_size = machine_pmd_size(),
        .cacheline_size = machine_cacheline_size(),
        .start_time = clock_read(CLOCK_REALTIME) - (clock_now() - stream->start_time),
        .source = plan->source->name,
        .target = worker->accounts->attachment->description,
        .hostname = names.nodename,
        .kernel_release = names.release,
        .producer = "pagesnoop " PAGESNOOP_VERSION,
        .lacks_page_scan = !pagemap_can_scan(),
        .calibration = plan->calibration,
        .has_origins = plan->events[plan->origin_event].shows_origins,
    };
    publisher_init(&stream->publisher, worker->sink);
    publish_fact(&stream->publisher, FACT_HEADER, &header);
    if (plan->flaw)
        publish_warning(&stream->publisher, "%s", plan->flaw);
    stream->live = live_inspector_create(worker->filter, worker->sink->columns);
    if (worker->sink->snapshots)
        stream->live->snapshots = snapshots_create(stream->start_time);
    uint64_t usual = plan->adapts_period ? SECOND / plan->events[0].description.frequency : 0;
    stream->periods = (struct period_control){.usual = usual, .period = usual};
    stream->set_period = stream->shortest_period = usual;
    stream->pipeline =
        pipeline_create(&(struct pipeline_options){.publisher = &stream->publisher,
                                                   .header = &header,
                                                   .start_time = stream->start_time,
                                                   .inspector = &stream->live->inspector,
                                                   .probe = plan->probe,
                                                   .usual_period = usual});

    struct pipeline_event sideband = {0};
    perf_attr_init_sideband(&sideband.attr, plan->scope);
    pipeline_add_event(stream->pipeline, &sideband);
    for (size_t i = 0; i < plan->event_count + !!plan->origin_event; i++) {
        const struct planned_event *event = &plan->events[i];
        pipeline_add_event(stream->pipeline,
                           &(struct pipeline_event){event->attr,
                                                    i < plan->event_count ? plan->source : NULL,
                                                    event->description, event->shows_origins});
    }
    add_event_ids(stream);
}

static void feed(struct stream *stream, uint64_t complete_to)
{
    struct worker *worker = stream->worker;
    struct publisher *publisher = &stream->publisher;
    publisher_fail(publisher,
                   pipeline_push(stream->pipeline, stream->records.bytes, stream->records.size));
    pipeline_release(stream->pipeline, complete_to);
    worker->drain->last_change = max_u64(pipeline_progress(stream->pipeline).last_change,
                                         page_lookup_last_change(stream->live->pages));
    if (publisher->error)
        drain_stop(worker->drain);
}

static void show_progress(struct stream *stream, uint64_t time)
{
    struct worker *worker = stream->worker;
    struct loss losses = pipeline_progress(stream->pipeline).losses;
    worker->elapsed = time - stream->start_time;
    worker->samples = stream->publisher.samples;
    worker->addressed = stream->publisher.addressed;
    worker->lost = losses.lost;
    worker->throttled = losses.throttled;
}

// A part of the target that cannot be covered does not end the run, but readers should know.
static void warn_of_gaps(struct stream *stream, const struct totals *totals)
{
    if (totals->was_cut_off)
        publish_warning(&stream->publisher,
                        "the kernel stopped sampling the command, as it does when a set-uid "
                        "program starts; attach to that with -p, as root");
    if (totals->sampling_running.known)
        publish_warning(&stream->publisher,
                        "the sampling events were %s: another profiler is using the CPU's sampling "
                        "hardware, and its events "
                        "for CPUs and cgroups go first; stop it, or use --source timer",
                        totals->sampling_running.value < totals->sampling_enabled.value / 20
                            ? "starved"
                            : "multiplexed, and ran only part of the time");
    const struct attachment *attachment = stream->worker->accounts->attachment;
    VECTOR_FOR_EACH(path, &attachment->cgroups)
        if (!cgroup_id(&attachment->hierarchy, *path))
            publish_warning(&stream->publisher, "cgroup %s was removed during the recording",
                            *path);
    if (attachment->lacks_descendants)
        publish_warning(&stream->publisher, "some of the target's descendants are left out: they "
                                            "are another user's or not dumpable; run as root");
    if (stream->worker->filter->met_outsiders)
        publish_warning(&stream->publisher,
                        "processes outside the PID namespace that pagesnoop ran in are left out; "
                        "run it in the host's (docker --pid=host, hostPID: true)");
}

// A thread's events wait for an offline CPU. The others end with theirs, and are opened again.
static void follow_cpus(struct stream *stream)
{
    struct drain *drain = stream->worker->drain;
    struct cpu_list returned;
    if (!rate_limiter_allows(&stream->cpu_limiter, TOTALS_SHARE))
        return;
    uint64_t begun = rate_limiter_begin();
    bool changed = cpu_watch_check(&drain->events->watch, &returned);
    rate_limiter_charge(&stream->cpu_limiter, begun);
    if (changed)
        publish_warning(&stream->publisher, "CPUs went offline or online during the recording; one "
                                            "that came online may lack its first moments");
    CPU_LIST_FOR_EACH(cpu, &returned) {
        AUTO_ERROR struct error *error = drain_add_cpu(drain, (unsigned)cpu);
        if (error)
            publish_warning(&stream->publisher, "CPU %d came online, and is not sampled: %s", cpu,
                            error->message);
    }
    add_event_ids(stream);
}

static struct totals read_totals(struct stream *stream, uint64_t time)
{
    const struct worker *worker = stream->worker;
    uint64_t begun = rate_limiter_begin();
    pid_vector processes = {0};
    pipeline_list_processes(stream->pipeline, &processes);
    cpu_accounts_update(worker->accounts, &processes);
    VECTOR_FREE(&processes);
    struct totals totals =
        cpu_accounts_totals(worker->accounts, worker->drain->events, worker->filter);
    totals.time = time - stream->start_time;
    warn_of_gaps(stream, &totals);
    rate_limiter_charge(&stream->totals_limiter, begun);
    // Sooner at first: a target that exits takes its accounts with it, and the last reading counts
    // only if it covers half of the CPU time.
    stream->next_totals = time + min_u64(totals.time / 4, SECOND);
    return totals;
}

static void adapt_period(struct stream *stream, uint64_t time)
{
    struct pipeline_progress progress = pipeline_progress(stream->pipeline);
    struct period_evidence now = {time - stream->start_time, 0, progress.sampled_weight,
                                  progress.exits, progress.unsampled_exits};
    if (period_control_is_due(&stream->periods, &now)) {
        struct totals totals = read_totals(stream, time);
        // Where it cannot be counted, the unsampled threads may have run for their whole periods.
        now.user_time = totals.user_time.known
                            ? totals.user_time.value
                            : now.sampled_time + now.unsampled_exits * stream->periods.period;
        period_control_update(&stream->periods, &now);
        stream->shortest_period = min_u64(stream->shortest_period, stream->periods.period);
    }
    uint64_t period = period_control_draw(&stream->periods), begun = rate_limiter_begin();
    if (period == stream->set_period || !rate_limiter_allows(&stream->period_limiter, TOTALS_SHARE))
        return;
    pipeline_set_period(stream->pipeline, period, clock_now());
    events_set_period(stream->worker->drain->events, stream->set_period = period);
    rate_limiter_charge(&stream->period_limiter, begun);
}

static void advance(struct stream *stream, uint64_t complete_to)
{
    struct pipeline_progress progress = pipeline_progress(stream->pipeline);
    uint64_t delivered =
        max_u64(min_u64(pipeline_oldest_held(stream->pipeline), complete_to), stream->start_time);
    if (complete_to >= stream->next_totals &&
        rate_limiter_allows(&stream->totals_limiter, TOTALS_SHARE)) {
        struct totals totals = read_totals(stream, delivered);
        publish_fact(&stream->publisher, FACT_TOTALS, &totals);
    }
    follow_cpus(stream);
    if (stream->live->snapshots)
        snapshots_publish(stream->live->snapshots, &stream->publisher, progress.exits_known);
    publish_advance(&stream->publisher, delivered - stream->start_time);
    show_progress(stream, complete_to);
    stream->next_advance = complete_to + ADVANCE_INTERVAL;
}

// A burst leaves queues and the heap at their largest. In a silence they shrink, at ever longer
// intervals, since the processes of the burst are let go of only later.
static void shrink_when_silent(struct stream *stream, uint64_t now)
{
    if (stream->records.size) {
        stream->silent_since = now;
        stream->next_shrink = now + FIRST_SHRINK_AFTER;
        return;
    }
    buffer_deinit(&stream->records); // every time: it takes turns with the drain's
    if (now < stream->next_shrink)
        return;
    stream->next_shrink = now + (now - stream->silent_since);
    pipeline_shrink(stream->pipeline);
    malloc_trim(0);
}

static uint64_t nanoseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
}

static void close_stream(struct stream *stream, uint64_t end_time)
{
    const struct worker *worker = stream->worker;
    struct drain *drain = worker->drain;
    // The side band is still on, and tells whether the last looks were at the right memory.
    stream->records.size = 0;
    uint64_t complete_to = clock_now();
    rings_drain(drain->rings, &stream->records);
    feed(stream, complete_to);
    pipeline_finish(stream->pipeline);

    const struct launch *launch = drain->launch;
    if (target_is_command(worker->accounts->target) && launch->exited)
        cpu_accounts_settle(worker->accounts, launch->pid,
                            (struct cpu_time){true, nanoseconds(launch->usage.ru_utime),
                                              nanoseconds(launch->usage.ru_stime)});
    if (stream->shortest_period < stream->periods.usual)
        publish_warning(
            &stream->publisher,
            "the rate was raised to about %s Hz for threads that lived too briefly to be sampled; "
            "shares allow for that, and -F keeps the rate fixed",
            format_count(SECOND / stream->shortest_period).text);
    follow_cpus(stream);
    struct totals totals = read_totals(stream, end_time);
    // The kernel announces a loss only before the next record, so the last one is never announced.
    totals.lost_samples = events_lost(drain->events, EVENT_SAMPLING);
    pipeline_account_for(stream->pipeline,
                         totals.lost_samples.value +
                             events_lost(drain->events, EVENT_SIDEBAND).value +
                             events_lost(drain->events, EVENT_ORIGINS).value,
                         end_time);
    publish_fact(&stream->publisher, FACT_TOTALS, &totals);
    if (stream->live->snapshots)
        snapshots_finish(stream->live->snapshots, &stream->publisher);
    publish_advance(&stream->publisher, totals.time);
    publish_fact(&stream->publisher, FACT_END, &(struct end){.time = totals.time});
    show_progress(stream, end_time);
}

void *worker_run(void *worker)
{
    struct stream stream = {.worker = worker};
    stream.start_time = stream.worker->drain->start_time;
    stream.next_totals = stream.start_time + ADVANCE_INTERVAL;
    open_stream(&stream);
    uint64_t complete_to = 0;
    for (bool more = true; more;) {
        more = drain_take(stream.worker->drain, &stream.records, &complete_to);
        feed(&stream, complete_to);
        if (more && stream.periods.usual)
            adapt_period(&stream, complete_to);
        if (more && complete_to >= stream.next_advance)
            advance(&stream, complete_to);
        shrink_when_silent(&stream, complete_to);
    }
    close_stream(&stream, complete_to);

    stream.worker->error = TAKE(stream.publisher.error);
    pipeline_destroy(stream.pipeline);
    live_inspector_destroy(stream.live);
    publisher_deinit(&stream.publisher);
    buffer_deinit(&stream.records);
    eventfd_write(stream.worker->ended_fd, 1);
    return NULL;
}
