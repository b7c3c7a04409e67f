// The CPU time that a sample stands for, while the timer's period changes.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/perf/record.h"

struct period_change {
    uint64_t time, period;
};

struct timer_weights {
    uint64_t usual;   // 0 where the period is never changed
    uint64_t current; // at the latest sample
    VECTOR(struct period_change) later;
};

void timer_weights_init(struct timer_weights *weights, uint64_t usual_period);
void timer_weights_deinit(struct timer_weights *weights);
// Changes come in time order, and so do samples.
void timer_weights_change(struct timer_weights *weights, uint64_t period, uint64_t time);
uint64_t timer_weights_of(struct timer_weights *weights, const struct perf_record *sample,
                          bool is_threads_first);
