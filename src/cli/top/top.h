// What the two faces of `top`, the screen and the printed tables, have in common.
#pragma once

#include "cli/output.h"
#include "cli/session.h"
#include "pagesnoop/query/intervals.h"

#include <poll.h>
#include <pthread.h>

struct top_options {
    struct capture_options capture;
    struct view_spec view;
    struct filter filter;
    struct output_options output;
    uint64_t delay;
    uint64_t iterations; // 0 for no limit
    bool batch;
};

// A running capture whose intervals wait here for the main thread.
struct top_feed {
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
    TOP_FEED_FDS = 3,
    TOP_TEXT_ROWS = 20,
};

// Prints its errors and returns an exit status. After STATUS_OK, call top_feed_close.
int top_feed_open(struct top_feed *feed, const struct top_options *options,
                  const struct interval_options *cutting);
// Stops the capture if it still runs. Prints `error` or the capture's own; returns the status.
int top_feed_close(struct top_feed *feed, struct error *error);

// Fills in what to poll. Once any is readable, call top_feed_next until it gives NULL.
void top_feed_watch(const struct top_feed *feed, struct pollfd fds[TOP_FEED_FDS]);
// Never waits for an interval. The caller owns the one that it gets.
struct interval *top_feed_next(struct top_feed *feed);
// Whether the last interval has been taken: by -n, a signal or the end of the capture.
bool top_feed_is_done(const struct top_feed *feed);

// These return the exit status.
int top_run_batch(struct top_options *options);
int top_run_screen(struct top_options *options);

// One interval in the printer's format. It adds a column and a summary to the interval's table.
void top_print_interval(struct printer *printer, struct interval *interval);
