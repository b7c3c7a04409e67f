// Compares two recordings row by row, by share.
#pragma once

#include "pagesnoop/diff/side.h"

// Why rows were left without a verdict.
enum diff_doubt {
    DOUBT_NONE,
    DOUBT_UNLIKE_EVENTS,
    DOUBT_TOO_FEW_SAMPLES,
    DOUBT_ROWS_ARE_TIMES,
};

struct diff {
    // The keys, percent_before, percent_after, percent_change, huge_percent_before,
    // huge_percent_after and significant. It borrows its strings from the sides.
    struct table table;
    // For each row of the table, the CPU time before and after, if both sides measure time.
    VECTOR(struct cell) times;
    size_t judged, significant; // rows, before the limit
    enum diff_doubt doubt;
    // What the huge-page shares of both summaries are of. NULL if they do not compare.
    const struct event *huge_event;
};

// The names of the columns after the keys; NULL past the last.
const char *diff_figure_name(size_t index);
// Refuses keys that mean nothing across two runs, and a sort by what is no column.
MUST_CHECK struct error *diff_check(const struct view_spec *spec);
// The sides are finished, and were begun with this spec. The largest changes come first, unless the
// spec sorts otherwise.
void diff_init(struct diff *diff, const struct view_spec *spec, struct diff_side *before,
               struct diff_side *after);
void diff_deinit(struct diff *diff);
