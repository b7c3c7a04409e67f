#include "pagesnoop/capture/pipeline.h"

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/capture/cgroup_ids.h"
#include "pagesnoop/capture/order.h"
#include "pagesnoop/capture/placer.h"
#include "pagesnoop/capture/process_view.h"

#include <string.h>
#include <sys/mman.h>

#define TIDY_INTERVAL SECOND
#define SWEEP_INTERVAL (100 * MILLISECOND)
// A process that has not been sampled for this long gives its descriptors back.
#define IDLE_PROCESS (3 * SECOND)

// A file can describe more mappings than any machine had, by forking a large table over and over.
enum {
    MOST_AREAS_FROM_A_FILE = 1500000
};

struct stream_event {
    struct pipeline_event given;
    void *decoder;
    bool owns_decoder;
};

struct pipeline {
    struct pipeline_options options;
    VECTOR(struct stream_event) events;
    struct map event_of_id;
    struct order order;
    struct processes processes;
    struct placer placer;
    struct cgroup_ids cgroups;
    struct code_library *code;
    struct process_view view;
    uint64_t last_pushed, last_sample, last_change;
    uint64_t next_sweep, next_tidy;
    struct loss unpublished_loss, total_loss;
    uint64_t lost_in_rings;
    uint64_t exits_known;
    struct sample blank; // copying it beats the `rep stos` that an initialiser compiles to
};

struct pipeline *pipeline_create(const struct pipeline_options *options)
{
    struct pipeline *pipeline = xcalloc(1, sizeof(*pipeline));
    struct live_host *live = options->live;
    pipeline->options = *options;
    processes_init(&pipeline->processes, options->publisher, live);
    placer_init(&pipeline->placer, options->publisher, options->header, live);
    cgroup_ids_init(&pipeline->cgroups, live && live->hierarchy.mount ? &live->hierarchy : NULL);
    pipeline->code = code_library_create(options->publisher, live);
    process_view_init(&pipeline->view, live, pipeline->code);
    return pipeline;
}

size_t pipeline_add_event(struct pipeline *pipeline, const struct pipeline_event *event)
{
    struct stream_event added = {.given = *event};
    struct event *description = &added.given.description;
    description->id = 0;
    VECTOR_FOR_EACH(earlier, &pipeline->events) {
        if (!event->source || earlier->given.source != event->source)
            continue;
        added.decoder = earlier->decoder;
        if (!strcmp(earlier->given.description.name, description->name))
            description->id = earlier->given.description.id;
    }
    if (event->source && !description->id)
        publish_fact(pipeline->options.publisher, FACT_EVENT, description);
    added.owns_decoder = event->source && event->source->create && !added.decoder;
    if (added.owns_decoder)
        added.decoder = event->source->create(pipeline->options.cpu_id);
    VECTOR_PUSH(&pipeline->events, added);
    return pipeline->events.count - 1;
}

void pipeline_add_id(struct pipeline *pipeline, uint64_t id, size_t event_index)
{
    map_slot(&pipeline->event_of_id, id, 0)->number = event_index;
}

struct error *pipeline_push(struct pipeline *pipeline, const void *records, size_t size)
{
    for (struct cursor in = cursor_over(records, size); in.left;) {
        struct perf_event_header header;
        struct cursor peek = in;
        cursor_read(&peek, &header, sizeof(header));
        const uint8_t *bytes = header.size >= sizeof(header) ? cursor_take(&in, header.size) : NULL;
        if (!bytes || !pipeline->events.count)
            return error_new("a perf record is cut short or belongs to no event");
        uint64_t id =
            pipeline->events.count > 1
                ? perf_record_id(&pipeline->events.items[0].given.attr, bytes, header.size)
                : 0;
        const union map_value *known = id ? map_find(&pipeline->event_of_id, id, 0) : NULL;
        if (id && !known && header.type == PERF_RECORD_SAMPLE)
            return error_new("a sample belongs to no known event");
        size_t event = known ? known->number : 0;
        // A record without a time keeps its place behind the one before it.
        uint64_t time =
            perf_record_time(&pipeline->events.items[event].given.attr, bytes, header.size);
        pipeline->last_pushed = time && time != UINT64_MAX ? time : pipeline->last_pushed;
        order_push(&pipeline->order, pipeline->last_pushed, (uint32_t)event, bytes, header.size);
    }
    return NULL;
}

uint64_t pipeline_latest(const struct pipeline *pipeline)
{
    return pipeline->order.latest;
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

// A thread's stack is anonymous memory above a small guard, and the stack pointer is in it.
static void recognise_stack(struct tracked_process *process, const struct perf_sample *sample,
                            uint64_t address)
{
    enum {
        X86_STACK_POINTER = 7
    };
    uint64_t pointer = 0;
    if (!sample->register_abi || !perf_sample_register(sample, X86_STACK_POINTER, &pointer) ||
        address - (pointer - MIB) > 2 * MIB)
        return;
    const struct area *area = address_space_find(process->owner.space, pointer);
    if (!area || area->region->role || strcmp(area->region->name, "[anon]") != 0)
        return;
    struct region *region = area->region;
    const struct area *guard = address_space_find(process->owner.space, area->start - 1);
    if (guard && guard->protection == PROT_NONE && guard->end - guard->start <= MIB)
        region->role = ROLE_THREAD_STACK;
}

static void name_sample(struct pipeline *pipeline, struct tracked_process *process,
                        struct sample *sample)
{
    const struct publisher *publisher = pipeline->options.publisher;
    if (publisher_wants(publisher, SAMPLE_SITE))
        sample->site = code_site(pipeline->code, &process->owner, sample->ip);
    if (!publisher_wants(publisher, SAMPLE_VARIABLE) || sample->cause != CAUSE_NONE)
        return;
    sample->variable = code_variable(pipeline->code, &process->owner, sample->address);
    const struct area *area =
        sample->variable ? address_space_find(process->owner.space, sample->address) : NULL;
    if (area && !area->region->role && !strcmp(area->region->name, "[anon]"))
        area->region->role = ROLE_BSS;
}

static void take_sample(struct pipeline *pipeline, const struct stream_event *event,
                        const struct perf_record *record)
{
    struct publisher *publisher = pipeline->options.publisher;
    struct live_host *live = pipeline->options.live;
    struct tracked_cgroup *cgroup = cgroup_ids_find(&pipeline->cgroups, record->sample.cgroup,
                                                    (pid_t)record->tid, record->time);
    if (live && !admission_admits_cgroup(live->admission, cgroup ? cgroup->path : NULL))
        return;
    if (!pipeline->options.start_time)
        pipeline->options.start_time = record->time;

    struct tracked_process *process = processes_enter(&pipeline->processes, record);
    struct sample sample = pipeline->blank;
    sample.time = since_start(pipeline, record->time) / MICROSECOND;
    sample.event = event->given.description.id;
    sample.period = record->sample.period;
    sample.cpu = record->cpu == PERF_NO_CPU ? 0 : (uint64_t)record->cpu + 1;
    sample.mode = mode_of(record);
    sample.ip = record->sample.ip;
    struct decode_request request = {event->decoder, &event->given.description, record,
                                     live ? process_view_of(&pipeline->view, process) : NULL};
    if (!event->given.source->decode(&request, &sample))
        return;
    sample.thread = processes_sampled(&pipeline->processes, process, record->time);
    sample.cgroup = cgroup_ids_publish(cgroup, publisher);
    name_sample(pipeline, process, &sample);
    if (live)
        recognise_stack(process, &record->sample, sample.address);
    if (live && live->snapshots && process->fact.id &&
        record->time > process->watched_at + SECOND) {
        snapshots_watch(live->snapshots, process->fact.id, process->owner.pid, process->owner.tid);
        process->watched_at = record->time;
    }
    placer_add(&pipeline->placer, process, &sample, record->time);
    pipeline->last_sample = max_u64(pipeline->last_sample, record->time);
}

static void count_loss(struct pipeline *pipeline, uint64_t time, uint64_t lost, uint64_t throttled)
{
    pipeline->unpublished_loss.time = since_start(pipeline, time);
    pipeline->unpublished_loss.lost += lost;
    pipeline->unpublished_loss.throttled += throttled;
    pipeline->total_loss.lost += lost;
    pipeline->total_loss.throttled += throttled;
}

static void take_record(void *context, const struct queued_record *queued, const uint8_t *bytes)
{
    struct pipeline *pipeline = context;
    struct publisher *publisher = pipeline->options.publisher;
    const struct stream_event *event = &pipeline->events.items[queued->event];
    struct live_host *live = pipeline->options.live;
    struct perf_record record;
    if (publisher->error)
        return;
    if (!perf_record_parse(&event->given.attr, bytes, queued->size, &record)) {
        publisher->error = error_new("a perf record is malformed");
        return;
    }
    record.time = queued->time;
    if (live) {
        placer_settle(&pipeline->placer, record.time);
        if (!admission_admits(live->admission, &record))
            return;
    }
    switch (record.type) {
    case PERF_RECORD_SAMPLE:
        if (event->given.source)
            take_sample(pipeline, event, &record);
        break;
    case PERF_RECORD_LOST:
        if (live)
            processes_doubt(&pipeline->processes);
        count_loss(pipeline, record.time, record.lost, 0);
        pipeline->lost_in_rings += record.lost;
        break;
    case PERF_RECORD_LOST_SAMPLES:
        count_loss(pipeline, record.time, record.lost, 0);
        break;
    case PERF_RECORD_THROTTLE:
        count_loss(pipeline, record.time, 0, 1);
        break;
    case PERF_RECORD_CGROUP:
        cgroup_ids_announce(&pipeline->cgroups, record.cgroup.id, record.cgroup.path, record.time);
        break;
    default:
        processes_apply(&pipeline->processes, &record);
        pipeline->last_change = record.time;
        if (!live && address_spaces_area_count() > MOST_AREAS_FROM_A_FILE)
            publisher->error =
                error_new("it describes more than %d mappings at one time", MOST_AREAS_FROM_A_FILE);
    }
}

static void dismiss(struct pipeline *pipeline, struct tracked_process *process)
{
    struct live_host *live = pipeline->options.live;
    if (live && live->snapshots && process->watched_at)
        snapshots_forget(live->snapshots, process->fact.id,
                         process->replaced_at ? process->replaced_at : process->gone_at);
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
        if (departure->after_samples > pipeline->options.publisher->samples)
            processes->departures.items[waiting++] = *departure;
        else
            dismiss(pipeline, departure->process);
    }
    processes->departures.count = waiting;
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
}

static void publish_loss(struct pipeline *pipeline)
{
    struct loss *loss = &pipeline->unpublished_loss;
    if (loss->lost || loss->throttled)
        publish_fact(pipeline->options.publisher, FACT_LOSS, loss);
    *loss = (struct loss){0};
}

void pipeline_release(struct pipeline *pipeline, uint64_t time)
{
    struct live_host *live = pipeline->options.live;
    if (live)
        live_host_begin_round(live);
    order_release(&pipeline->order, time, take_record, pipeline);
    placer_settle(&pipeline->placer, time);
    placer_end_round(&pipeline->placer);
    publish_loss(pipeline);
    if (time < pipeline->next_sweep || time == UINT64_MAX)
        return;
    bool thorough = live && time >= pipeline->next_tidy;
    pipeline->next_sweep = time + SWEEP_INTERVAL;
    processes_sweep(&pipeline->processes, time, thorough);
    dismiss_departed(pipeline);
    pipeline->exits_known = min_u64(time, placer_oldest(&pipeline->placer));
    if (thorough) {
        pipeline->next_tidy = time + TIDY_INTERVAL;
        tidy(pipeline, time);
    }
}

uint64_t pipeline_finish(struct pipeline *pipeline)
{
    pipeline_release(pipeline, UINT64_MAX);
    placer_settle(&pipeline->placer, UINT64_MAX);
    dismiss_departed(pipeline);
    code_tidy(pipeline->code, true);
    return since_start(pipeline, pipeline->last_sample);
}

struct pipeline_progress pipeline_progress(const struct pipeline *pipeline)
{
    return (struct pipeline_progress){.oldest_held = placer_oldest(&pipeline->placer),
                                      .exits_known = pipeline->exits_known,
                                      .last_change = pipeline->last_change,
                                      .losses = pipeline->total_loss};
}

void pipeline_account_for(struct pipeline *pipeline, uint64_t lost, uint64_t time)
{
    count_loss(pipeline, time, lost - min_u64(lost, pipeline->lost_in_rings), 0);
    pipeline->lost_in_rings = max_u64(lost, pipeline->lost_in_rings);
    publish_loss(pipeline);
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
    struct publisher *publisher = pipeline->options.publisher;
    struct error *error = TAKE(publisher->error);
    publisher->error = error_new("the stream has ended");
    placer_end_round(&pipeline->placer);
    placer_settle(&pipeline->placer, UINT64_MAX);
    processes_sweep(&pipeline->processes, UINT64_MAX, true);
    dismiss_departed(pipeline);
    code_library_destroy(pipeline->code);
    error_destroy(publisher->error);
    publisher->error = error;

    processes_deinit(&pipeline->processes);
    placer_deinit(&pipeline->placer);
    cgroup_ids_deinit(&pipeline->cgroups);
    VECTOR_FOR_EACH(event, &pipeline->events)
        if (event->owns_decoder)
            event->given.source->destroy(event->decoder);
    VECTOR_FREE(&pipeline->events);
    map_deinit(&pipeline->event_of_id);
    order_deinit(&pipeline->order);
    free(pipeline);
}
