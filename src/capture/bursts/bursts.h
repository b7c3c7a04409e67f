// Samples a target in bursts while a running timer would slow it. Between two bursts the target
// has no event, since even a disabled one costs it at every context switch. All of this runs on the
// drain's thread, which nothing holds up.
#pragma once

#include "capture/attach.h"
#include "capture/bursts/schedule.h"
#include "pagesnoop/model/fact.h"

#include <pthread.h>
#include <stdatomic.h>

// The time from one change of the timer's events to the next: a pause, a burst and the pause after
// it, or continuous sampling. It holds what the worker needs to read the records of that time.
struct span {
    struct burst fact; // with a record time
    uint64_t end;      // of the events; UINT64_MAX if they stay
    event_ids timer_ids;
    struct map weights;           // of samples, by event id and by tid or 0; empty for their own
    struct target_filter *filter; // or NULL for the capture's first
    char *failure;                // NULL, or why it has no events
};

void span_destroy(struct span *span);

struct bursts {
    // Set these first.
    const struct target *target;
    struct attachment *attachment;
    struct events *events; // those of continuous sampling
    pthread_mutex_t *events_lock;

    _Atomic enum pace pace;       // any thread may change it from one that is not PACE_BY_COST
    _Atomic uint64_t probed_time; // the worker adds how long its breakpoints were set

    struct schedule schedule;
    struct load_meter meter;
    struct thread_choice choice;
    uint64_t measured_to;
    bool is_paused, resumes, target_is_gone;
    bool has_failed;           // to resume
    struct planned_burst next; // while it is paused
};

void bursts_init(struct bursts *bursts, uint64_t start_time);
void bursts_deinit(struct bursts *bursts);
// Takes the records of continuous sampling, from `offset` on and up to `now`, and removes those
// that only serve to measure its cost. Returns whether it must pause.
bool bursts_measure(struct bursts *bursts, struct buffer *records, size_t offset, uint64_t now);
// Takes up a change of `pace`.
void bursts_follow_pace(struct bursts *bursts, uint64_t now);
struct span *bursts_pause(struct bursts *bursts);
// Call it at `next.time`. It takes one burst into the empty `records`, or resumes.
struct span *bursts_run(struct bursts *bursts, struct buffer *records);
