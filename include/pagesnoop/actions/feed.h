// Live intervals, for a command that shows them as they come.
#pragma once

#include "pagesnoop/actions/session.h"
#include "pagesnoop/query/intervals.h"

#include <poll.h>
#include <pthread.h>

// A running capture whose intervals wait here for the main thread.
struct feed {
    struct session session;
    struct interval_cutter *cutter;
    struct sink *resolver; // ahead of the cutter, if types are wanted
    struct interval_consumer consumer;
    pthread_mutex_t lock; // of `waiting`
    VECTOR(struct interval *) waiting;
    size_t room;
    int ready_fd;
    uint64_t wanted, taken; // intervals
    bool running;
    struct error *error;
};

enum {
    FEED_FDS = 3
};

// It ends after `wanted` intervals, unless that is 0. After success, call feed_close.
MUST_CHECK struct error *feed_open(struct feed *feed, const struct session_options *options,
                                   const struct interval_options *cutting, uint64_t wanted,
                                   bool with_types);
// Stops the capture if it still runs. Returns `error`, or else the capture's own.
MUST_CHECK struct error *feed_close(struct feed *feed, struct error *error);

// Fills in what to poll. Once any is readable, call feed_next until it gives NULL.
void feed_watch(const struct feed *feed, struct pollfd fds[FEED_FDS]);
// Never waits for an interval. The caller owns the one that it gets.
struct interval *feed_next(struct feed *feed);
// Whether the last interval has been taken: by -n, a signal or the end of the capture.
bool feed_is_done(const struct feed *feed);
