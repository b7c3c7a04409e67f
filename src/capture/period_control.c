#include "capture/period_control.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/map.h"

#define SHORTEST_PERIOD (40 * MICROSECOND)
// User time is known only to a tick. The first decision is quick, and later ones surer.
#define FIRST_WINDOW (80 * MILLISECOND)
#define LATER_WINDOW (400 * MILLISECOND)
#define LONGEST_WINDOW (3 * SECOND)

enum {
    FEWEST_EXITS = 10,
    NOTICEABLE_PART = 16, // of the user time
    SAMPLES_A_THREAD = 3,
};

bool period_control_is_due(const struct period_control *control, const struct period_evidence *now)
{
    uint64_t window = now->time - control->since.time;
    uint64_t unsampled = now->unsampled_exits - control->since.unsampled_exits;
    if (window >= LONGEST_WINDOW)
        return unsampled || control->period < control->usual;
    return window >= (control->since.time ? LATER_WINDOW : FIRST_WINDOW) &&
           unsampled >= FEWEST_EXITS &&
           unsampled * control->period * NOTICEABLE_PART >
               now->sampled_time - control->since.sampled_time;
}

void period_control_update(struct period_control *control, const struct period_evidence *now)
{
    const struct period_evidence *since = &control->since;
    uint64_t user = now->user_time - min_u64(since->user_time, now->user_time);
    uint64_t missed = user - min_u64(now->sampled_time - since->sampled_time, user);
    uint64_t unsampled = now->unsampled_exits - since->unsampled_exits;
    // An unsampled thread cannot have run for longer than the period.
    missed = min_u64(missed, unsampled * control->period);
    if (unsampled >= FEWEST_EXITS && missed * NOTICEABLE_PART > user)
        control->period = max_u64(
            min_u64(missed / unsampled / SAMPLES_A_THREAD, control->period / 2), SHORTEST_PERIOD);
    else if ((now->exits - since->exits) * control->usual * NOTICEABLE_PART <= user)
        control->period = control->usual;
    control->since = *now;
}

uint64_t period_control_draw(struct period_control *control)
{
    uint64_t period = control->period;
    return period == control->usual
               ? period
               : period * 2 / 3 + hash_u64(++control->draws) % (period * 2 / 3);
}
