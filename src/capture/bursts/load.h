// What the timer's records say about its cost. Nearly all of that comes from the target's context
// switches and thread starts, since each of them starts and cancels a timer of the kernel's.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/perf/record.h"

// Counts over `time` nanoseconds of sampling.
struct load {
    uint64_t time;
    uint64_t switches, most_switches; // the second is of one thread
    uint64_t starts;                  // of threads and processes
    uint64_t brief_threads;           // about as many as both started and ended, programs aside
    uint64_t run_time;                // on CPUs
    uint64_t unsampled;               // the part of it that timers cannot tick in
};

// When one timer event was open, and on which thread.
struct timer_event {
    uint64_t from, to;
    uint32_t root;
};

// One event's timer in one thread. It starts afresh, and runs only while the thread does.
struct timer_run {
    uint64_t id;
    uint32_t tid; // 0 where the timer is a CPU's or a cgroup's
    uint32_t root;
    uint64_t run_time, samples;
    uint64_t since, to; // `since` is 0 while the thread is off the CPU
    bool began_asleep;  // so its first period was always the start of some work, and has no tick
};

struct load_meter {
    // Set these first.
    const struct perf_event_attr *attr; // the timer's, which asks for context switches
    bool is_by_thread;
    struct map fault_ids; // as keys: the events whose records are not the timer's

    // Of the latest measurement.
    VECTOR(struct timer_run) runs;
    VECTOR(uint32_t) children; // the processes that were forked
};

struct load_window {
    uint64_t from, to, period;
    const struct map *events; // optional: by id, each a struct timer_event
};

// Measures the records from `offset` on, which are in time order on each CPU, and takes the context
// switches out of them.
struct load load_measure(struct load_meter *meter, const struct load_window *window,
                         struct buffer *records, size_t offset);
void load_meter_deinit(struct load_meter *meter);

// The CPU time that each of its samples stands for. That includes the time after its last tick.
uint64_t timer_run_weight(const struct timer_run *run, uint64_t period);
