// What the pipeline knows of the processes and threads in its stream, at the stream's own time.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/code/library.h"
#include "pagesnoop/perf/record.h"
#include "pagesnoop/pipeline/origins.h"

enum {
    COMM_SIZE = 64,
    // Ranges that were unmapped stay in the table until something takes their place. Past this many
    // more than twice what /proc last listed, they are cleared out.
    STALE_RANGE_ALLOWANCE = 8192
};

struct inspector;

struct memory;

struct tracked_thread {
    uint64_t id; // 0 until it is sampled under this name
    bool named;
    uint64_t gaps; // how many the stream had seen at its last sample
    char comm[COMM_SIZE];
};

struct tracked_process {
    struct code_owner owner;
    struct process fact; // its id is 0 until it is sampled
    char name[COMM_SIZE];
    struct map threads;  // by tid
    struct map mappings; // by mapping serial; belongs to pipeline/mappings.h
    struct origins origins;
    size_t lasting_mappings; // how many of them were left after the last retirement
    uint32_t running_tid;    // the thread of the record at hand
    struct memory *memory;
    bool knows_mappings; // from its exec, its parent or /proc
    uint64_t losses;     // how many the stream had seen when this was last read afresh
    uint64_t gaps;       // and how many gaps
    uint64_t stack_start, virtual_size; // as seen after a gap, or 0
    bool main_thread_exited;
    size_t listed_ranges;
    // Record times, or 0.
    uint64_t listed_at;   // its mappings were last read from /proc
    uint64_t replaced_at; // by an exec or another process: what was read later is not about it
    uint64_t last_exit;   // of the last of its known threads
    uint64_t gone_at;     // it is known to have exited before this
    uint64_t sampled_at, watched_at;

    // It is kept until these are out: the samples that wait for probes, and as many of the stream's
    // as had been placed with its latest.
    uint64_t waiting_samples, last_sample_number;
};

struct processes {
    struct publisher *publisher;
    struct inspector *inspector;
    struct map by_pid;
    uint64_t last_serial;
    uint64_t losses; // of records: after each, a process is read afresh when it is next sampled
    uint64_t gaps;   // in which there were no records, and a process may have done anything
    uint64_t swept_gaps;
    size_t thread_count;
    VECTOR(uint32_t) exiting;                    // pids whose known threads have all exited
    VECTOR(struct tracked_process *) departures; // the stream is done with them
};

void processes_init(struct processes *processes, struct publisher *publisher,
                    struct inspector *inspector);
// All processes must have departed.
void processes_deinit(struct processes *processes);

static inline void tracked_process_run(struct tracked_process *process, uint32_t tid)
{
    process->running_tid = tid;
    if (process->main_thread_exited)
        process->owner.tid = (pid_t)tid;
}

// The process that a sample came from, learning about it if it is new.
struct tracked_process *processes_enter(struct processes *processes,
                                        const struct perf_record *sample);
// Publishes the process and thread if need be, and returns the thread's id.
uint64_t processes_sampled(struct processes *processes, struct tracked_process *process,
                           uint64_t time);
// Applies a fork, exit, comm or mmap record.
void processes_apply(struct processes *processes, const struct perf_record *record);
// Lets the processes depart that exited before `time`; with `thorough` also those whose exit we
// were not told of. UINT64_MAX lets all depart.
void processes_sweep(struct processes *processes, uint64_t time, bool thorough);
// The bytes that the processes, their threads and their mappings take, roughly.
size_t processes_footprint(const struct processes *processes);
void tracked_process_destroy(struct tracked_process *process);
