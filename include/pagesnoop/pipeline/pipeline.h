// The stages between perf records and a sink: order, decode and place. Live capture and the
// perf.data reader both feed it.
#pragma once

#include "pagesnoop/host/tasks.h"
#include "pagesnoop/pipeline/inspector.h"
#include "pagesnoop/pipeline/stream_events.h"

struct pipeline;

struct pipeline_options {
    struct publisher *publisher; // the header has been sent
    const struct header *header;
    const char *cpu_id; // see struct source
    // The record time that the stream counts from; 0 takes the first sample's. Earlier records
    // still describe tasks and mappings.
    uint64_t start_time;
    struct inspector *inspector;
    struct perf_event_attr probe; // as in struct sampling_plan
};

struct pipeline *pipeline_create(const struct pipeline_options *options);
void pipeline_destroy(struct pipeline *pipeline);

// Returns the event's index. Records with no id, or with id 0, belong to the first event.
size_t pipeline_add_event(struct pipeline *pipeline, const struct pipeline_event *event);
void pipeline_add_id(struct pipeline *pipeline, uint64_t id, size_t event_index);

// Queues a copy of whole kernel records. Fails on a malformed one, and then keeps those before it.
MUST_CHECK struct error *pipeline_push(struct pipeline *pipeline, const void *records, size_t size);
// The latest record time pushed so far.
uint64_t pipeline_latest(const struct pipeline *pipeline);
// The bytes that the queued records take.
size_t pipeline_queued(const struct pipeline *pipeline);
// Processes, in time order, the queued records up to `time`.
void pipeline_release(struct pipeline *pipeline, uint64_t time);
// Processes everything, and returns the time of the last sample, counted from the start. The
// caller then publishes the advance and the end.
uint64_t pipeline_finish(struct pipeline *pipeline);

// For live capture.

// Of all samples, also those that a filter drops.
struct periods_seen {
    uint64_t sum, longest;
    uint64_t thread_exits; // each can leave a period unfinished
};

// In record times.
struct pipeline_progress {
    uint64_t exits_known; // snapshots have been told of every exec before this
    uint64_t last_change; // of a task or a mapping, or when a sample waited for a probe
    size_t probes_set;
    struct loss losses;
    struct periods_seen periods;
};

struct pipeline_progress pipeline_progress(const struct pipeline *pipeline);
void pipeline_remove_id(struct pipeline *pipeline, uint64_t id);
// The side band was off before the records that come next, and is again after them unless
// `is_watched`.
void pipeline_note_gap(struct pipeline *pipeline, bool is_watched);
// Until this record time a ring may have been full, whether or not a record says so yet.
void pipeline_note_full_ring(struct pipeline *pipeline, uint64_t time);
// While they are not allowed none is set, and the next release ends those that are.
void pipeline_allow_probes(struct pipeline *pipeline, bool allowed);
// Every released sample before this record time has been published.
uint64_t pipeline_oldest_held(const struct pipeline *pipeline);
// The rings have lost this many records in all: publishes those that no record announced.
void pipeline_account_for(struct pipeline *pipeline, uint64_t lost, uint64_t time);
// Frees the room that a flood of records needed, if nothing waits in it.
void pipeline_shrink(struct pipeline *pipeline);
void pipeline_list_processes(const struct pipeline *pipeline, pid_vector *pids);
