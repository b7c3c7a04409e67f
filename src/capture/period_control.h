// A timer that follows threads starts afresh in each, so one that lives for less than a period is
// never sampled. This shortens the period for as long as such threads take a share of the time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Running sums, from the start of the capture. Times are nanoseconds.
struct period_evidence {
    uint64_t time, user_time, sampled_time;
    uint64_t exits, unsampled_exits;
};

// Set the first two to the usual period; the rest start as zeros.
struct period_control {
    uint64_t usual, period;
    struct period_evidence since;
    uint64_t draws;
};

// Whether enough has happened for period_control_update to be worth the reading of `user_time`.
bool period_control_is_due(const struct period_control *control, const struct period_evidence *now);
void period_control_update(struct period_control *control, const struct period_evidence *now);
// The period for the next threads. A shortened one varies, so that threads of one length do not
// all lose the same part of their last period.
uint64_t period_control_draw(struct period_control *control);
