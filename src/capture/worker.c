#include "capture/worker.h"

#include "capture/live_inspector.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pipeline/pipeline.h"

#include <sys/eventfd.h>
#include <sys/utsname.h>

#define ADVANCE_INTERVAL (90 * MILLISECOND)
#define LONGEST_PROBING (4 * MILLISECOND)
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
    struct round round;
    struct span *span; // the latest; NULL while the first events last
    uint64_t next_advance, next_totals;
    uint64_t silent_since, next_shrink;
    struct rate_limiter totals_limiter;
    uint64_t next_cpu_check;
};

static void add_event_ids(struct stream *stream, const event_ids *ids)
{
    VECTOR_FOR_EACH(event, ids)
        pipeline_add_id(stream->pipeline, event->id, 1 + event->planned);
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
        .start_time = clock_read(CLOCK_REALTIME) - (worker->clock->now() - stream->start_time),
        .source = plan->source->name,
        .target = worker->accounts->attachment->description,
        .hostname = names.nodename,
        .kernel_release = names.release,
        .producer = "pagesnoop " PAGESNOOP_VERSION,
        .lacks_page_scan = !pagemap_can_scan(),
        .calibration = plan->calibration,
    };
    size_t planned = plan->event_count + plan->fault_event_count;
    for (const struct planned_event *event = plan->events; event < plan->events + planned;
         event++) {
        header.has_origins |= event->shows_origins;
        header.has_stalls |= event->edge != EDGE_NONE;
        header.has_kernel_stalls |= event->edge && !event->attr.exclude_kernel;
    }
    publisher_init(&stream->publisher, worker->sink);
    publish_fact(&stream->publisher, FACT_HEADER, &header);
    if (plan->flaw)
        publish_warning(&stream->publisher, "%s", plan->flaw);
    stream->live = live_inspector_create(worker->clock, worker->filter, worker->sink->columns);
    // A watcher's bursts are too far apart to date a change, and it acts on how things stand.
    if (worker->drain->bursts && worker->drain->bursts->pace)
        page_lookup_keep_to_present(stream->live->pages);
    if (worker->sink->snapshots)
        stream->live->snapshots = snapshots_create(stream->start_time);
    stream->pipeline =
        pipeline_create(&(struct pipeline_options){.publisher = &stream->publisher,
                                                   .header = &header,
                                                   .start_time = stream->start_time,
                                                   .inspector = &stream->live->inspector,
                                                   .probe = plan->probe});

    struct pipeline_event sideband = {0};
    perf_attr_init_sideband(&sideband.attr, plan->scope);
    pipeline_add_event(stream->pipeline, &sideband);
    for (size_t i = 0; i < planned; i++) {
        const struct planned_event *event = &plan->events[i];
        pipeline_add_event(
            stream->pipeline,
            &(struct pipeline_event){event->attr, i < plan->event_count ? plan->source : NULL,
                                     event->description, event->shows_origins, event->edge});
    }
    add_event_ids(stream, &worker->new_ids);
}

static void feed(struct stream *stream, size_t from, size_t to, uint64_t complete_to)
{
    struct worker *worker = stream->worker;
    struct publisher *publisher = &stream->publisher;
    if (from < to)
        publisher_fail(publisher, pipeline_push(stream->pipeline,
                                                stream->round.records.bytes + from, to - from));
    pipeline_note_full_ring(stream->pipeline, worker->drain->rings->full_at);
    pipeline_release(stream->pipeline, complete_to);
    worker->drain->last_change = max_u64(pipeline_progress(stream->pipeline).last_change,
                                         page_lookup_last_change(stream->live->pages));
    if (publisher->error)
        drain_stop(worker->drain);
}

static void begin_span(struct stream *stream, struct span *span)
{
    if (stream->span)
        VECTOR_FOR_EACH(event, &stream->span->timer_ids)
            pipeline_remove_id(stream->pipeline, event->id);
    span_destroy(stream->span);
    stream->span = span;
    add_event_ids(stream, &span->timer_ids);
    stream->live->filter = span->filter ?: stream->worker->filter;
    stream->live->weights = &span->weights;
    bool keeps_sideband = stream->worker->drain->events->plan->fault_event_count;
    if (!keeps_sideband)
        pipeline_note_gap(stream->pipeline, span->end == UINT64_MAX);
    pipeline_allow_probes(stream->pipeline, span->timer_ids.count);
    if (span->failure)
        publish_warning(&stream->publisher, "a burst of sampling failed: %s", span->failure);
    struct burst fact = span->fact;
    fact.time -= stream->start_time;
    publish_fact(&stream->publisher, FACT_BURST, &fact);
}

// A breakpoint costs its thread at every switch, as the timer does. So those that a burst's samples
// have called for last about as long as the burst.
static void end_probes(struct stream *stream)
{
    pipeline_allow_probes(stream->pipeline, false);
    if (!pipeline_progress(stream->pipeline).probes_set)
        return;
    uint64_t time = min_u64(stream->span->fact.length.value / 2, LONGEST_PROBING);
    nanosleep(&(struct timespec){.tv_nsec = (long)time}, NULL);
    stream->worker->drain->bursts->probed_time += 2 * time;
    pipeline_release(stream->pipeline, stream->round.complete_to);
}

static void take_round(struct stream *stream)
{
    struct round *round = &stream->round;
    size_t from = 0;
    VECTOR_FOR_EACH(start, &round->spans) {
        if (from < start->offset || !stream->span || stream->span->end == UINT64_MAX ||
            stream->worker->drain->events->plan->fault_event_count)
            feed(stream, from, start->offset, start->time);
        begin_span(stream, TAKE(start->span));
        from = start->offset;
    }
    feed(stream, from, round->records.size, round->complete_to);
    if (round->spans.count && stream->span->end != UINT64_MAX)
        end_probes(stream);
}

static void show_progress(struct stream *stream, uint64_t time)
{
    struct worker *worker = stream->worker;
    struct loss losses = pipeline_progress(stream->pipeline).losses;
    worker->elapsed = time - stream->start_time;
    worker->samples = stream->publisher.samples - stream->publisher.stalls;
    worker->stalls = stream->publisher.stalls;
    worker->addressed = stream->publisher.addressed;
    worker->lost = losses.lost;
    worker->dropped = losses.dropped;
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
    bool changed = cpu_watch_check(&drain->events->watch, &returned);
    if (changed)
        publish_warning(&stream->publisher, "CPUs went offline or online during the recording; one "
                                            "that came online may lack its first second");
    event_ids *ids = &stream->worker->new_ids;
    ids->count = 0;
    CPU_LIST_FOR_EACH(cpu, &returned) {
        pthread_mutex_lock(&drain->events_lock);
        AUTO_ERROR struct error *error = events_add_cpu(drain->events, (unsigned)cpu);
        events_take_ids(drain->events, ids);
        pthread_mutex_unlock(&drain->events_lock);
        if (error)
            publish_warning(&stream->publisher, "CPU %d came online, and is not sampled: %s", cpu,
                            error->message);
    }
    add_event_ids(stream, ids);
}

// A new thread starts with a whole period to go, and takes what it has counted with it. The count
// alone would not tell that, since it includes what the kernel's own filter drops.
static void count_unsampled_events(const struct stream *stream, struct totals *totals)
{
    const struct events *events = stream->worker->drain->events;
    const struct sampling_plan *plan = events->plan;
    struct periods_seen seen = pipeline_progress(stream->pipeline).periods;
    if (plan->source->meaning != MEANING_ACCESS || plan->scope != SCOPE_TASK || !seen.thread_exits)
        return;
    uint64_t counted = events_count(events, EVENT_SAMPLING, &(struct map){0}).value;
    uint64_t period = max_u64(seen.longest, plan->events[0].description.period);
    uint64_t unsampled = min_u64(counted - min_u64(seen.sum, counted),
                                 saturate_u64((double)seen.thread_exits * (double)period));
    if (unsampled > seen.sum / 20) {
        totals->sampled_events = optional_of(seen.sum);
        totals->unsampled_events = optional_of(unsampled);
    }
}

static struct totals read_totals(struct stream *stream, uint64_t time)
{
    const struct worker *worker = stream->worker;
    uint64_t begun = stream->worker->clock->cpu_time();
    pid_vector processes = {0};
    pipeline_list_processes(stream->pipeline, &processes);
    cpu_accounts_update(worker->accounts, &processes);
    VECTOR_FREE(&processes);
    pthread_mutex_lock(&worker->drain->events_lock);
    struct totals totals =
        cpu_accounts_totals(worker->accounts, worker->drain->events, worker->filter);
    count_unsampled_events(stream, &totals);
    pthread_mutex_unlock(&worker->drain->events_lock);
    totals.time = time - stream->start_time;
    warn_of_gaps(stream, &totals);
    rate_limiter_charge_cpu(&stream->totals_limiter, worker->clock, begun, TOTALS_SHARE);
    // Sooner at first: a target that exits takes its accounts with it, and the last reading counts
    // only if it covers half of the CPU time.
    stream->next_totals = time + min_u64(totals.time / 4, SECOND);
    return totals;
}

static void advance(struct stream *stream, uint64_t complete_to)
{
    struct pipeline_progress progress = pipeline_progress(stream->pipeline);
    uint64_t delivered =
        max_u64(min_u64(pipeline_oldest_held(stream->pipeline), complete_to), stream->start_time);
    if (complete_to >= stream->next_totals &&
        rate_limiter_allows(&stream->totals_limiter, complete_to)) {
        struct totals totals = read_totals(stream, delivered);
        publish_fact(&stream->publisher, FACT_TOTALS, &totals);
    }
    if (complete_to >= stream->next_cpu_check) {
        follow_cpus(stream);
        stream->next_cpu_check = complete_to + SECOND;
    }
    if (stream->live->snapshots)
        snapshots_publish(stream->live->snapshots, &stream->publisher, progress.exits_known);
    publish_advance(&stream->publisher, delivered - stream->start_time);
    show_progress(stream, complete_to);
    stream->next_advance = complete_to + ADVANCE_INTERVAL;
}

// A flood leaves queues and the heap at their largest. In a silence they shrink, at ever longer
// intervals, since the processes of the flood are let go of only later.
static void shrink_when_silent(struct stream *stream, uint64_t now)
{
    if (stream->round.records.size) {
        stream->silent_since = now;
        stream->next_shrink = now + FIRST_SHRINK_AFTER;
        return;
    }
    round_deinit(&stream->round); // every time: it takes turns with the drain's
    if (now < stream->next_shrink)
        return;
    stream->next_shrink = now + (now - stream->silent_since);
    pipeline_shrink(stream->pipeline);
    alloc_trim();
}

static uint64_t nanoseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
}

// The kernel announces a loss only before the next record, so the last one is never announced.
// Returns the sampling events' own part.
static struct optional count_losses(struct stream *stream, uint64_t end_time)
{
    const struct events *events = stream->worker->drain->events;
    struct optional lost = events_lost(events, EVENT_SAMPLING);
    // Newer kernels also count the ticks that a timer was too late for. Those are no records, and
    // show as unsampled time.
    if (events->plan->source->meaning == MEANING_CPU_TIME && !events->rings->full_at)
        lost.value = 0;
    pipeline_account_for(stream->pipeline,
                         lost.value + events_lost(events, EVENT_SIDEBAND).value +
                             events_lost(events, EVENT_FAULT_RECORDS).value,
                         end_time);
    return lost;
}

static void close_stream(struct stream *stream, uint64_t end_time)
{
    const struct worker *worker = stream->worker;
    struct drain *drain = worker->drain;
    // The side band is still on, and tells whether the last looks were at the right memory.
    struct buffer *records = &stream->round.records;
    records->size = 0;
    uint64_t complete_to = worker->clock->now();
    rings_drain(drain->rings, records);
    feed(stream, 0, records->size, complete_to);
    pipeline_finish(stream->pipeline);

    const struct launch *launch = drain->launch;
    if (target_is_command(worker->accounts->target) && launch->exited)
        cpu_accounts_settle(
            worker->accounts, launch->pid,
            (struct cpu_time){true, nanoseconds(launch->usage.ru_utime),
                              nanoseconds(launch->usage.ru_stime),
                              (uint64_t)(launch->usage.ru_minflt + launch->usage.ru_majflt)});
    follow_cpus(stream);
    struct totals totals = read_totals(stream, end_time);
    totals.lost_samples = count_losses(stream, end_time);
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
        more = drain_take(stream.worker->drain, &stream.round);
        complete_to = stream.round.complete_to;
        take_round(&stream);
        if (more && complete_to >= stream.next_advance)
            advance(&stream, complete_to);
        shrink_when_silent(&stream, complete_to);
    }
    close_stream(&stream, complete_to);

    stream.worker->error = TAKE(stream.publisher.error);
    pipeline_destroy(stream.pipeline);
    live_inspector_destroy(stream.live);
    publisher_deinit(&stream.publisher);
    round_deinit(&stream.round);
    span_destroy(stream.span);
    eventfd_write(stream.worker->ended_fd, 1);
    return NULL;
}
