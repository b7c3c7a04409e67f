// The one place that decides whether a look at a page, taken after a sample, tells about the
// sample.
#pragma once

#include "pagesnoop/pipeline/inspector.h"

// What the records show of the time around a sample.
struct sample_history {
    uint64_t time;
    uint64_t looked_by; // the look was over by then, and the records up to then are in
    // When the memory was last mapped anew, and when either that or it grew; or 0.
    uint64_t replaced, perhaps_replaced;
    // As bits, from the looks that applied since the range was last replaced. Other looks may have
    // been at what came later.
    unsigned classes_seen;
    bool is_watched; // there were records until the look, as there are not after a burst
};

bool look_applies(const struct look *look, const struct sample_history *history);
