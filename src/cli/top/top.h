// What the two faces of `top`, the screen and the printed tables, have in common.
#pragma once

#include "cli/output.h"
#include "pagesnoop/actions/feed.h"

struct top_options {
    struct session_options session;
    struct view_spec view;
    struct filter filter;
    struct output_options output;
    uint64_t delay;
    uint64_t iterations; // 0 for no limit
    bool batch;
};

enum {
    TOP_TEXT_ROWS = 20,
};

// Prints its errors and returns an exit status. After STATUS_OK, call feed_close.
int top_open_feed(struct feed *feed, const struct top_options *options,
                  const struct interval_options *cutting);
// These return the exit status.
int top_run_batch(struct top_options *options);
int top_run_screen(struct top_options *options);

// One interval in the printer's format. It adds a column and a summary to the interval's table.
void top_print_interval(struct printer *printer, struct interval *interval);
