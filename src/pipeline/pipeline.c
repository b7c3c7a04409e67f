#include "pagesnoop/pipeline/pipeline.h"

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/model/range_tree.h"
#include "pagesnoop/pages/memory.h"
#include "pipeline/cgroup_ids.h"
#include "pipeline/fault_pairs.h"
#include "pipeline/losses.h"
#include "pipeline/naming.h"
#include "pipeline/order.h"
#include "pipeline/placer.h"
#include "pipeline/probes.h"
#include "pipeline/process_view.h"
#include "pipeline/stacks.h"
#include "pipeline/way_probes.h"

#define SWEEP_INTERVAL (100 * MILLISECOND)
// A process that has not been sampled for this long gives its descriptors back.
#define IDLE_PROCESS (3 * SECOND)

struct pipeline {
    struct pipeline_options options;
    struct stream_events events;
    struct order order;
    struct processes processes;
    struct placer placer;
    struct probe_pool probe_pool;
    struct probes *probes;
    struct way_probes ways;
    struct stacks stacks;
    struct fault_pairs faults;
    struct cgroup_ids cgroups;
    struct code_library *code;
    struct process_view view;
    uint64_t last_pushed, last_sample, last_change;
    uint64_t next_sweep, next_tidy;
    unsigned unchecked;
    struct losses losses;
    struct periods_seen periods;
    uint64_t exits_known;
};

struct pipeline *pipeline_create(const struct pipeline_options *options)
{
    struct pipeline *pipeline = xcalloc(1, sizeof(*pipeline));
    struct inspector *inspector = options->inspector;
    pipeline->options = *options;
    processes_init(&pipeline->processes, options->publisher, inspector);
    cgroup_ids_init(&pipeline->cgroups, inspector->cgroups, inspector->clock);
    pipeline->code =
        code_library_create(options->publisher, inspector->has_files, options->start_time);
    placer_init(&pipeline->placer, options->publisher, options->header, inspector, pipeline->code);
    pipeline->placer.mappings.keeps_shared = !options->publisher->sink->is_live_view;
    process_view_init(&pipeline->view, inspector, pipeline->code);
    stacks_init(&pipeline->stacks, options->publisher, inspector, pipeline->code);
    pipeline->probe_pool.attr = options->probe;
    pipeline->probe_pool.clock = inspector->clock;
    pipeline->ways.pool = &pipeline->probe_pool;
    pipeline->probes = probes_create(&pipeline->probe_pool, &pipeline->placer);
    return pipeline;
}

size_t pipeline_add_event(struct pipeline *pipeline, const struct pipeline_event *event)
{
    return stream_events_add(&pipeline->events, event, pipeline->options.cpu_id,
                             pipeline->options.publisher);
}

void pipeline_add_id(struct pipeline *pipeline, uint64_t id, size_t event_index)
{
    stream_events_add_id(&pipeline->events, id, event_index);
}

struct error *pipeline_push(struct pipeline *pipeline, const void *records, size_t size)
{
    for (struct cursor in = cursor_over(records, size); in.left;) {
        struct perf_event_header header;
        struct cursor peek = in;
        cursor_read(&peek, &header, sizeof(header));
        const uint8_t *bytes = header.size >= sizeof(header) ? cursor_take(&in, header.size) : NULL;
        if (!bytes)
            return error_new("a perf record is cut short");
        size_t event = 0;
        TRY(stream_events_find(&pipeline->events, &header, bytes, &event));
        const struct perf_event_attr *attr = &pipeline->events.all.items[event].given.attr;
        struct perf_record record;
        if (header.type == RECORD_DEFERRED_CHAIN &&
            perf_record_parse(attr, bytes, header.size, &record))
            deferred_chains_keep(&pipeline->stacks.deferred, &record);
        // A record without a time keeps its place behind the one before it.
        uint64_t time = perf_record_time(attr, bytes, header.size);
        pipeline->last_pushed = time && time != UINT64_MAX ? time : pipeline->last_pushed;
        order_push(&pipeline->order, pipeline->last_pushed, (uint32_t)event, bytes, header.size);
    }
    return NULL;
}

uint64_t pipeline_latest(const struct pipeline *pipeline)
{
    return pipeline->order.latest;
}

size_t pipeline_queued(const struct pipeline *pipeline)
{
    return pipeline->order.bytes.size +
           pipeline->order.records.count * sizeof(struct queued_record);
}

static uint64_t since_start(const struct pipeline *pipeline, uint64_t time)
{
    return time - min_u64(time, pipeline->options.start_time);
}

static enum cpu_mode mode_of(const struct perf_record *record)
{
    switch (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) {
    case PERF_RECORD_MISC_USER:
        return MODE_USER;
    case PERF_RECORD_MISC_KERNEL:
        return MODE_KERNEL;
    default:
        return MODE_UNKNOWN;
    }
}

struct decoding {
    struct decode_request request;
    struct way_probes *ways;
    const struct stream_event *event;
};

static bool way_is_rare(struct decode_request *request, uint64_t from)
{
    const struct decoding *decoding = CONTAINER_OF(request, struct decoding, request);
    return way_probes_is_rare(decoding->ways, decoding->event, request, from);
}

static void take_first_touch(struct pipeline *pipeline, const struct perf_record *record)
{
    const struct perf_sample *fault = &record->sample;
    struct tracked_process *process = processes_enter(&pipeline->processes, record);
    if (!publisher_wants(pipeline->options.publisher, SAMPLE_ORIGIN_BELOW) ||
        !origins_apply_to(address_space_find(process->owner.space, fault->address)))
        return;
    unsigned shift = log2_u64(max_u64(fault->data_page_size, pipeline->placer.base_page_size));
    origins_note(&process->origins, record->tid,
                 (struct touch){fault->address >> shift << shift, record->time,
                                stacks_take_origin(&pipeline->stacks, process, record),
                                min_u64(max_u64(fault->period, 1), UINT32_MAX), shift});
}

// Returns whether it belongs to the target.
static bool find_cgroup(struct pipeline *pipeline, const struct perf_record *record,
                        struct tracked_cgroup **cgroup)
{
    *cgroup = cgroup_ids_find(&pipeline->cgroups, record->sample.cgroup, (pid_t)record->tid,
                              record->time);
    return HOST_ASK(pipeline->options.inspector, accepts_cgroup, true,
                    *cgroup ? (*cgroup)->path : NULL);
}

// All that any record tells.
static void begin_sample(const struct pipeline *pipeline, const struct perf_record *record,
                         struct sample *sample)
{
    *sample = (struct sample){0};
    sample->time = since_start(pipeline, record->time) / MICROSECOND;
    sample->cpu = record->cpu == PERF_NO_CPU ? 0 : (uint64_t)record->cpu + 1;
    sample->mode = mode_of(record);
    sample->ip = record->sample.ip;
}

static void take_fault_end(struct pipeline *pipeline, enum stall_edge edge,
                           const struct perf_record *record)
{
    struct publisher *publisher = pipeline->options.publisher;
    struct sample stall;
    struct tracked_cgroup *cgroup;
    begin_sample(pipeline, record, &stall);
    if (!fault_pairs_end(&pipeline->faults, record, edge == EDGE_MAJOR_END, &stall) ||
        !find_cgroup(pipeline, record, &cgroup))
        return;
    struct tracked_process *process = processes_enter(&pipeline->processes, record);
    stall.time = since_start(pipeline, record->time - stall.period) / MICROSECOND;
    stall.thread = processes_sampled(&pipeline->processes, process, record->time);
    stall.cgroup = cgroup_ids_publish(cgroup, publisher);
    if (publisher_wants(publisher, SAMPLE_STACK))
        stacks_take(&pipeline->stacks, process, record, &stall);
    placer_add(&pipeline->placer, process, &stall, 0, record->time);
}

static void take_sample(struct pipeline *pipeline, const struct stream_event *event,
                        const struct perf_record *record)
{
    struct publisher *publisher = pipeline->options.publisher;
    struct inspector *inspector = pipeline->options.inspector;
    struct tracked_cgroup *cgroup;
    if (!find_cgroup(pipeline, record, &cgroup))
        return;
    if (!pipeline->options.start_time)
        pipeline->options.start_time = record->time;

    struct tracked_process *process = processes_enter(&pipeline->processes, record);
    struct sample sample;
    begin_sample(pipeline, record, &sample);
    sample.event = event->given.description.id;
    bool may_probe = pipeline->options.probe.size;
    struct decoding decoding = {{event->decoder, &event->given.description, record,
                                 process_view_of(&pipeline->view, process),
                                 .way_is_rare = may_probe ? way_is_rare : NULL},
                                &pipeline->ways,
                                event};
    struct decode_request *request = &decoding.request;
    if (!event->given.source->decode(request, &sample))
        return;
    sample.thread = processes_sampled(&pipeline->processes, process, record->time);
    sample.period = HOST_ASK(inspector, weigh, record->sample.period, record);
    sample.cgroup = cgroup_ids_publish(cgroup, publisher);
    HOST_TELL(inspector, watch, process, record->time);
    if (sample.ip && publisher_wants(publisher, SAMPLE_STACK))
        stacks_take(&pipeline->stacks, process, record, &sample);
    if (is_power_of_two(record->sample.code_page_size) && sample.ip == record->sample.ip)
        sample.code_page_shift = log2_u64(record->sample.code_page_size);
    if (!may_probe || !probes_take(pipeline->probes, event, request, process, &sample))
        placer_add(&pipeline->placer, process, &sample, request->stack_pointer, record->time);
    pipeline->last_sample = max_u64(pipeline->last_sample, record->time);
}

static void dismiss(struct pipeline *pipeline, struct tracked_process *process)
{
    HOST_TELL(pipeline->options.inspector, forget, process);
    mappings_retire(&pipeline->placer.mappings, process, true);
    code_forget(pipeline->code, &process->owner);
    publish_retirement(pipeline->options.publisher, FACT_PROCESS, process->fact.id);
    tracked_process_destroy(process);
}

// Lets go of the processes whose last samples have been published.
static void dismiss_departed(struct pipeline *pipeline)
{
    struct processes *processes = &pipeline->processes;
    size_t waiting = 0;
    VECTOR_FOR_EACH(departure, &processes->departures) {
        if ((*departure)->waiting_samples ||
            (*departure)->last_sample_number > pipeline->options.publisher->samples)
            processes->departures.items[waiting++] = *departure;
        else
            dismiss(pipeline, *departure);
    }
    processes->departures.count = waiting;
}

// A range is removed once, unless forks have inherited it.
static struct error *check_removals(void)
{
    enum {
        FREE_REMOVALS = 2000000,
        REMOVALS_FOR_EACH = 4
    };
    struct range_tree_totals totals = range_tree_totals();
    if (totals.removals <= FREE_REMOVALS + REMOVALS_FOR_EACH * totals.insertions)
        return NULL;
    return error_hint(
        error_new("its forked processes map over inherited mappings past the limit of %s, and %d "
                  "for each new one",
                  format_count(FREE_REMOVALS).text, REMOVALS_FOR_EACH),
        "leave the children out with `perf record --no-inherit`, or record it with pagesnoop");
}

static struct error *check_tables(const struct pipeline *pipeline)
{
    TRY(check_removals());
    uint64_t limit = pipeline->options.inspector->table_limit;
    if (processes_footprint(&pipeline->processes) + cgroup_ids_footprint(&pipeline->cgroups) <=
        limit)
        return NULL;
    return error_hint(error_new("the tasks, mappings and cgroups that it describes at one time "
                                "take more than %s",
                                format_size(limit).text),
                      "record fewer processes, or record them with pagesnoop");
}

static void take_record(void *context, const struct queued_record *queued, const uint8_t *bytes)
{
    struct pipeline *pipeline = context;
    struct publisher *publisher = pipeline->options.publisher;
    const struct stream_event *event = &pipeline->events.all.items[queued->event];
    struct inspector *inspector = pipeline->options.inspector;
    struct perf_record record;
    if (publisher->closed)
        return;
    if (!perf_record_parse(&event->given.attr, bytes, queued->size, &record)) {
        publisher_fail(publisher, error_new("a perf record is malformed"));
        return;
    }
    record.time = queued->time;
    placer_settle(&pipeline->placer, record.time);
    if (record.type == PERF_RECORD_SAMPLE && event->given.source) {
        pipeline->periods.sum += record.sample.period;
        pipeline->periods.longest = max_u64(pipeline->periods.longest, record.sample.period);
    }
    pipeline->periods.thread_exits += record.type == PERF_RECORD_EXIT;
    if (!HOST_ASK(inspector, accepts, true, &record))
        return;
    if (record.type != PERF_RECORD_SAMPLE)
        fault_pairs_note(&pipeline->faults, &record);
    switch (record.type) {
    case PERF_RECORD_SAMPLE:
        if (event->given.shows_origins)
            take_first_touch(pipeline, &record);
        if (event->given.source)
            take_sample(pipeline, event, &record);
        else if (event->given.edge == EDGE_START)
            fault_pairs_start(&pipeline->faults, &record);
        else if (event->given.edge)
            take_fault_end(pipeline, event->given.edge, &record);
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
    case PERF_RECORD_THROTTLE:
        if (record.type == PERF_RECORD_THROTTLE && event->given.shows_origins &&
            !event->given.source)
            break; // it skews no share
        pipeline->processes.losses += record.type == PERF_RECORD_LOST;
        losses_take(&pipeline->losses, &record, since_start(pipeline, record.time));
        break;
    case RECORD_DEFERRED_CHAIN:
        deferred_chains_drop(&pipeline->stacks.deferred, &record);
        break;
    case PERF_RECORD_CGROUP:
        cgroup_ids_announce(&pipeline->cgroups, record.cgroup.id, record.cgroup.path, record.time);
        break;
    default:
        if (record.type == PERF_RECORD_EXIT || record.type == PERF_RECORD_COMM)
            probes_end_thread(pipeline->probes,
                              record.type == PERF_RECORD_EXIT ? record.task.tid : record.comm.tid);
        processes_apply(&pipeline->processes, &record);
        pipeline->last_change = record.time;
    }
    // Samples mostly add to tables that are there.
    if (inspector->table_limit &&
        (record.type != PERF_RECORD_SAMPLE || ++pipeline->unchecked % 256 == 0)) {
        dismiss_departed(pipeline); // time in a file need not pass
        publisher_fail(publisher, check_tables(pipeline));
    }
}

static uint64_t now(const struct pipeline *pipeline)
{
    const struct clock *clock = pipeline->options.inspector->clock;
    return clock ? clock->now() : 0;
}

static void tidy(struct pipeline *pipeline, uint64_t time)
{
    MAP_FOR_EACH(entry, &pipeline->processes.by_pid) {
        struct tracked_process *process = entry->value.pointer;
        if (!process->memory)
            continue;
        mappings_retire(&pipeline->placer.mappings, process, false);
        if (process->sampled_at + IDLE_PROCESS < time)
            memory_destroy(TAKE(process->memory));
    }
    cgroup_ids_sweep(&pipeline->cgroups, pipeline->options.publisher, time);
    code_tidy(pipeline->code, false);
    stacks_tidy(&pipeline->stacks, false);
}

void pipeline_release(struct pipeline *pipeline, uint64_t time)
{
    struct inspector *inspector = pipeline->options.inspector;
    HOST_TELL(inspector, begin_round, now(pipeline));
    order_release(&pipeline->order, time, take_record, pipeline);
    placer_settle(&pipeline->placer, time);
    probes_end_round(pipeline->probes, time);
    way_probes_end_round(&pipeline->ways, time);
    if (probes_oldest(pipeline->probes) != UINT64_MAX)
        pipeline->last_change = time;
    placer_end_round(&pipeline->placer, now(pipeline));
    losses_add_untimed(&pipeline->losses, pipeline->faults.untimed,
                       since_start(pipeline, pipeline->last_pushed));
    pipeline->faults.untimed = 0;
    losses_publish(&pipeline->losses, pipeline->options.publisher);
    if (time < pipeline->next_sweep || time == UINT64_MAX)
        return;
    bool thorough = inspector->tidy_interval && time >= pipeline->next_tidy;
    pipeline->next_sweep = time + SWEEP_INTERVAL;
    processes_sweep(&pipeline->processes, time, thorough);
    dismiss_departed(pipeline);
    pipeline->exits_known = min_u64(time, pipeline_oldest_held(pipeline));
    if (thorough) {
        pipeline->next_tidy = time + inspector->tidy_interval;
        tidy(pipeline, time);
    }
}

uint64_t pipeline_finish(struct pipeline *pipeline)
{
    pipeline_release(pipeline, UINT64_MAX);
    placer_settle(&pipeline->placer, UINT64_MAX);
    dismiss_departed(pipeline);
    code_tidy(pipeline->code, true);
    stacks_tidy(&pipeline->stacks, true);
    return since_start(pipeline, pipeline->last_sample);
}

struct pipeline_progress pipeline_progress(const struct pipeline *pipeline)
{
    return (struct pipeline_progress){.exits_known = pipeline->exits_known,
                                      .probes_set = pipeline->probe_pool.set,
                                      .last_change = pipeline->last_change,
                                      .losses = pipeline->losses.total,
                                      .periods = pipeline->periods};
}

void pipeline_remove_id(struct pipeline *pipeline, uint64_t id)
{
    map_remove(&pipeline->events.index_of_id, id, 0);
}

void pipeline_note_gap(struct pipeline *pipeline, bool is_watched)
{
    pipeline->processes.gaps++;
    // After the last gap, each process must be listed once more, however long that has to wait.
    pipeline->processes.losses += is_watched;
    pipeline->placer.is_watched = is_watched;
}

void pipeline_note_full_ring(struct pipeline *pipeline, uint64_t time)
{
    pipeline->faults.doubt_until = time;
}

void pipeline_allow_probes(struct pipeline *pipeline, bool allowed)
{
    pipeline->probe_pool.is_closed = !allowed;
}

uint64_t pipeline_oldest_held(const struct pipeline *pipeline)
{
    return min_u64(placer_oldest(&pipeline->placer, pipeline->options.start_time),
                   probes_oldest(pipeline->probes));
}

void pipeline_account_for(struct pipeline *pipeline, uint64_t lost, uint64_t time)
{
    losses_complete(&pipeline->losses, lost, since_start(pipeline, time));
    losses_publish(&pipeline->losses, pipeline->options.publisher);
}

void pipeline_shrink(struct pipeline *pipeline)
{
    if (!pipeline->order.records.count)
        order_deinit(&pipeline->order);
    placer_shrink(&pipeline->placer);
    if (!pipeline->processes.departures.count)
        VECTOR_FREE(&pipeline->processes.departures);
}

void pipeline_list_processes(const struct pipeline *pipeline, pid_vector *pids)
{
    MAP_FOR_EACH(entry, &pipeline->processes.by_pid)
        VECTOR_PUSH(pids, (pid_t)entry->key);
}

void pipeline_destroy(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    // The stream is over: what is torn down here must not reach the sink.
    pipeline->options.publisher->closed = true;
    probes_end_round(pipeline->probes, UINT64_MAX);
    probes_destroy(pipeline->probes);
    way_probes_deinit(&pipeline->ways);
    map_deinit(&pipeline->probe_pool.set_by_thread);
    placer_end_round(&pipeline->placer, now(pipeline));
    placer_settle(&pipeline->placer, UINT64_MAX);
    processes_sweep(&pipeline->processes, UINT64_MAX, true);
    dismiss_departed(pipeline);
    code_library_destroy(pipeline->code);

    processes_deinit(&pipeline->processes);
    placer_deinit(&pipeline->placer);
    stacks_deinit(&pipeline->stacks);
    fault_pairs_deinit(&pipeline->faults);
    cgroup_ids_deinit(&pipeline->cgroups);
    stream_events_deinit(&pipeline->events);
    order_deinit(&pipeline->order);
    free(pipeline);
}
