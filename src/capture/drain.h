// The poll loop. Its thread does nothing but copy the rings into a bounded queue, time the bursts
// and watch for the end, so that no slow step elsewhere can make a ring overflow or a burst last.
#pragma once

#include "capture/bursts/bursts.h"
#include "pagesnoop/capture/launch.h"

// A span begins at this place in a round's records. Every record before it is older than `time`.
struct span_start {
    size_t offset;
    uint64_t time;
    struct span *span;
};

// What the drain hands over at once. All zeros is empty.
struct round {
    struct buffer records;
    VECTOR(struct span_start) spans; // the taker destroys them
    uint64_t complete_to;            // every record older than this has been handed over
};

struct drain {
    // Set these first.
    struct rings *rings;
    struct events *events;
    struct launch *launch;
    struct bursts *bursts; // or NULL to sample all the time
    bool follows_threads;  // it ends when the events' threads and their heirs have exited
    uint64_t start_time, deadline;

    pthread_mutex_t events_lock;  // the worker reads them, and adds those of a CPU
    _Atomic uint64_t last_change; // the worker keeps this at the time of the last side-band record

    int wake_fd;
    _Atomic bool stopping;
    uint64_t last_burst; // its end
    pthread_t thread;
    bool running;
    uint64_t last_busy;  // when the rings last filled fast
    uint64_t last_call;  // of the worker
    bool has_new_events; // to poll
    size_t dead_lifelines;
    uint64_t abandoned_at; // when the last lifeline hung up

    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct round queue;
    bool ready, ended;
};

// Starts a thread that has every signal blocked.
MUST_CHECK struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

MUST_CHECK struct error *drain_start(struct drain *drain);
// Has the loop look at the bursts' pace. Safe from any thread.
void drain_wake(struct drain *drain);
// Asks the loop to end. Safe from any thread.
void drain_stop(struct drain *drain);
// Waits for records, or for a tenth of a second to pass, and swaps them into the emptied `round`.
// False with the last ones: sampling has then stopped.
bool drain_take(struct drain *drain, struct round *round);
// Waits for the thread.
void drain_deinit(struct drain *drain);

void round_deinit(struct round *round);
