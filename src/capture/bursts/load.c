#include "capture/bursts/load.h"

#include "pagesnoop/base/cleanup.h"

#include <string.h>

struct measurement {
    struct load_meter *meter;
    const struct load_window *window;
    struct map run_of, latest_run_of, switches_of;
    struct load load;
    uint64_t execs, exits;
};

// A timer whose first record is no switch to its thread has been running from its start.
static struct timer_run *find_run(struct measurement *measurement, const struct perf_record *record)
{
    struct load_meter *meter = measurement->meter;
    const struct load_window *window = measurement->window;
    uint32_t tid = meter->is_by_thread ? record->tid : 0;
    union map_value *slot = map_slot(&measurement->run_of, record->id, tid);
    if (!slot->number) {
        const struct timer_event *event =
            window->events ? map_pointer(window->events, record->id, 0) : NULL;
        VECTOR_PUSH(&meter->runs, (struct timer_run){.id = record->id,
                                                     .tid = tid,
                                                     .root = event ? event->root : tid,
                                                     .since = event ? event->from : window->from,
                                                     .to = event ? event->to : window->to});
        slot->number = meter->runs.count;
    }
    return &meter->runs.items[slot->number - 1];
}

static void stop_run(struct timer_run *run, uint64_t time)
{
    if (run->since && time > run->since)
        run->run_time += time - run->since;
    run->since = 0;
}

static void take_switch(struct measurement *measurement, const struct perf_record *record)
{
    struct timer_run *run = find_run(measurement, record);
    if (record->misc & PERF_RECORD_MISC_SWITCH_OUT) {
        stop_run(run, record->time);
        return;
    }
    run->began_asleep |= run->since && !run->run_time;
    run->since = record->time;
    map_slot(&measurement->latest_run_of, record->tid, 0)->number =
        (uint64_t)(run - measurement->meter->runs.items) + 1;
    struct load *load = &measurement->load;
    load->switches++;
    load->most_switches =
        max_u64(load->most_switches, ++map_slot(&measurement->switches_of, record->tid, 0)->number);
}

// A thread's events end before its last switch.
static void take_exit(struct measurement *measurement, const struct perf_record *record)
{
    measurement->exits++;
    const union map_value *slot = map_find(&measurement->run_of, record->id, record->tid);
    // Outside bursts, the record is the side band's and not the timer's.
    if (!slot && measurement->meter->is_by_thread)
        slot = map_find(&measurement->latest_run_of, record->tid, 0);
    if (slot)
        stop_run(&measurement->meter->runs.items[slot->number - 1], record->time);
}

// Returns whether the pipeline has a use for the record.
static bool take_record(struct measurement *measurement, const uint8_t *bytes, size_t size)
{
    const struct load_meter *meter = measurement->meter;
    struct perf_record record;
    if (meter->fault_ids.count &&
        map_find(&meter->fault_ids, perf_record_id(meter->attr, bytes, size), 0))
        return true;
    if (!perf_record_parse(meter->attr, bytes, size, &record))
        return true;
    switch (record.type) {
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        take_switch(measurement, &record);
        return false;
    case PERF_RECORD_SAMPLE:
        if (!measurement->window->events || map_find(measurement->window->events, record.id, 0))
            find_run(measurement, &record)->samples++;
        break;
    case PERF_RECORD_FORK:
        measurement->load.starts++;
        if (record.task.pid != record.task.parent_pid)
            VECTOR_PUSH(&measurement->meter->children, record.task.pid);
        break;
    case PERF_RECORD_COMM:
        measurement->execs += record.comm.exec;
        break;
    case PERF_RECORD_EXIT:
        take_exit(measurement, &record);
        break;
    default:
        break;
    }
    return true;
}

struct load load_measure(struct load_meter *meter, const struct load_window *window,
                         struct buffer *records, size_t offset)
{
    struct measurement measurement = {meter, window, .load.time = window->to - window->from};
    meter->runs.count = meter->children.count = 0;
    size_t kept = offset;
    for (struct perf_event_header header; offset < records->size; offset += header.size) {
        memcpy(&header, records->bytes + offset, sizeof(header));
        if (!take_record(&measurement, records->bytes + offset, header.size))
            continue;
        if (kept < offset)
            memmove(records->bytes + kept, records->bytes + offset, header.size);
        kept += header.size;
    }
    records->size = kept;

    struct load *load = &measurement.load;
    VECTOR_FOR_EACH(run, &meter->runs) {
        stop_run(run, run->to);
        load->run_time += run->run_time;
        if (!run->samples && run->run_time < window->period)
            load->unsampled += run->run_time;
        else if (run->began_asleep)
            load->unsampled += window->period / 2;
    }
    load->brief_threads =
        min_u64(load->starts - min_u64(measurement.execs, load->starts), measurement.exits);
    map_deinit(&measurement.run_of);
    map_deinit(&measurement.latest_run_of);
    map_deinit(&measurement.switches_of);
    return *load;
}

void load_meter_deinit(struct load_meter *meter)
{
    map_deinit(&meter->fault_ids);
    VECTOR_FREE(&meter->runs);
    VECTOR_FREE(&meter->children);
}

uint64_t timer_run_weight(const struct timer_run *run, uint64_t period)
{
    // Ticks in the kernel leave no sample, but their number follows from the time.
    uint64_t ticks = run->run_time / period;
    return ticks >= max_u64(run->samples, 1) ? run->run_time / ticks : period;
}
