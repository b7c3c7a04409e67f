#include "pipeline/timer_weights.h"

#include <string.h>

void timer_weights_init(struct timer_weights *weights, uint64_t usual_period)
{
    *weights = (struct timer_weights){.usual = usual_period, .current = usual_period};
}

void timer_weights_deinit(struct timer_weights *weights)
{
    VECTOR_FREE(&weights->later);
}

void timer_weights_change(struct timer_weights *weights, uint64_t period, uint64_t time)
{
    VECTOR_PUSH(&weights->later, (struct period_change){time, period});
}

static uint64_t period_at(struct timer_weights *weights, uint64_t time)
{
    size_t past = 0;
    while (past < weights->later.count && weights->later.items[past].time <= time)
        weights->current = weights->later.items[past++].period;
    if (past) {
        weights->later.count -= past;
        memmove(weights->later.items, weights->later.items + past,
                weights->later.count * sizeof(*weights->later.items));
    }
    return weights->current;
}

uint64_t timer_weights_of(struct timer_weights *weights, const struct perf_record *sample,
                          bool is_threads_first)
{
    if (!weights->usual)
        return sample->sample.period;
    uint64_t period = period_at(weights, sample->time);
    // An inherited copy keeps the period of its birth, and reports it. The original follows each
    // change, but its samples can go on reporting an earlier period.
    if (sample->sample.stream_id != sample->id)
        period = sample->sample.period;
    // The time after a thread's last sample is half a period on average, and the period is
    // shortened only where that adds up.
    return is_threads_first && period < weights->usual ? period + period / 2 : period;
}
