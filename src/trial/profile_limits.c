#include "pagesnoop/trial/profile_limits.h"

#include "pagesnoop/base/clock.h"

#include <math.h>

// Below this share the rest is mostly samples that slipped off the accesses, and no cost of its
// own.
#define LEAST_REST 0.05
#define MOST_UNPLACED 0.25
#define MOST_SKEW 0.04
#define CLEAR_MARGIN 2
#define LEAST_SAMPLED (200 * MILLISECOND) // of CPU time, to call a share small

static double total(const struct round_samples *samples)
{
    return samples->tried + samples->rest + samples->unplaced;
}

static double share_of(const struct round_samples *samples, double part)
{
    return part / fmax(total(samples), 1);
}

bool profile_is_hopeless(const struct round_samples *base)
{
    return total(base) >= LEAST_SAMPLED &&
           (share_of(base, base->rest) < LEAST_REST / CLEAR_MARGIN ||
            share_of(base, base->unplaced) > MOST_UNPLACED * CLEAR_MARGIN);
}

char *profile_flaw(const struct round_samples *base, const struct round_samples *huge, double skew)
{
    double unplaced = fmax(share_of(base, base->unplaced), share_of(huge, huge->unplaced));
    double rest = share_of(base, base->rest);
    if (unplaced > MOST_UNPLACED)
        return xasprintf(
            "The profile cannot tell the speed: %.0f%% of the samples have no address.",
            100 * unplaced);
    if (rest < LEAST_REST && total(base) < LEAST_SAMPLED)
        return xstrdup("The profile cannot tell the speed: the rounds gave too few samples.");
    if (rest < LEAST_REST)
        return xasprintf("The profile cannot tell the speed: it compares the ranges with the rest "
                         "of the program, and that takes only %.1f%% of the time.",
                         100 * rest);
    if (fabs(skew - 1) > MOST_SKEW)
        return xstrdup("The profile cannot tell the speed: it compares the ranges with the rest of "
                       "the program, and parts of that changed their speed too.");
    return NULL;
}
