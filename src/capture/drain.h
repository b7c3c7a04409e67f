// The poll loop. Its thread does nothing but copy the rings into a bounded queue and watch for the
// end, so that no slow step elsewhere can make a ring overflow.
#pragma once

#include "capture/events.h"
#include "pagesnoop/capture/launch.h"

#include <pthread.h>

struct drain {
    // Set these first.
    struct rings *rings;
    struct events *events; // the worker adds to them, under the lock
    struct launch *launch;
    bool follows_threads; // it ends when the events' threads and their heirs have exited
    uint64_t start_time, deadline;

    _Atomic uint64_t last_change; // the worker keeps this at the time of the last side-band record

    int stop_fd;
    pthread_t thread;
    bool running;
    uint64_t last_busy; // when the rings last filled fast
    size_t dead_lifelines;
    uint64_t abandoned_at; // when the last lifeline hung up

    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct buffer queue;
    uint64_t complete_to; // every record older than this has been queued
    bool ready, ended;
};

// Starts a thread that has every signal blocked.
MUST_CHECK struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

MUST_CHECK struct error *drain_start(struct drain *drain);
// As events_add_cpu, for the worker.
MUST_CHECK struct error *drain_add_cpu(struct drain *drain, unsigned cpu);
// Asks the loop to end. Safe from any thread.
void drain_stop(struct drain *drain);
// Waits for records, or for a tenth of a second to pass, and swaps them into the emptied `records`.
// False with the last ones: sampling has then stopped, at `complete_to`.
bool drain_take(struct drain *drain, struct buffer *records, uint64_t *complete_to);
// Waits for the thread.
void drain_deinit(struct drain *drain);
