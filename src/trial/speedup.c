#include "pagesnoop/trial/speedup.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/statistics.h"
#include "pagesnoop/base/util.h"

#include <math.h>
#include <sys/random.h>

#define NEGLIGIBLE 0.02

enum {
    TRIMMED_PART = 10, // of the pairs, at each end
    FIRST_LOOK = 4,
    LOOK_SPACING = 4, // the next comes after a fourth more pairs
};

const char *const speed_verdict_names[SPEED_VERDICT_COUNT] = {"unclear", "faster", "slower",
                                                              "no-difference"};

// Early looks overlap so much that hundreds of them spend less than 5%, and those of
// speedup_is_settled less than what the last one leaves.
static const double error_rates[] = {[LOOK_ONLY] = 0.05, [LOOK_EARLY] = 0.002, [LOOK_LAST] = 0.035};

DEFINE_ORDER(ascending, double, COMPARE(*a, *b))

static enum speed_verdict verdict_of(double low, double high)
{
    if (low >= 1 - NEGLIGIBLE && high <= 1 + NEGLIGIBLE)
        return SPEED_SAME;
    return low > 1 ? SPEED_FASTER : high < 1 ? SPEED_SLOWER : SPEED_UNCLEAR;
}

// Drift cancels within a pair. A burst of noise spoils single pairs, so this is the trimmed mean of
// the log ratios, with Tukey and McLaughlin's interval.
struct speedup speedup_estimate(const round_pairs *pairs, enum look look, size_t rivals)
{
    size_t count = pairs->count, cut = count / TRIMMED_PART, kept = count - 2 * cut;
    if (count < FEWEST_PAIRS)
        return (struct speedup){0};
    AUTO_FREE double *logs = xcalloc(count, sizeof(*logs));
    for (size_t i = 0; i < count; i++)
        logs[i] = log(pairs->items[i].changed / pairs->items[i].base);
    qsort(logs, count, sizeof(*logs), ascending);

    double mean = 0, clipped_mean = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        mean += i >= cut && i < count - cut ? logs[i] / (double)kept : 0;
        logs[i] = fmin(fmax(logs[i], logs[cut]), logs[count - cut - 1]);
        clipped_mean += logs[i] / (double)count;
    }
    for (size_t i = 0; i < count; i++)
        squares += (logs[i] - clipped_mean) * (logs[i] - clipped_mean);

    double error = sqrt(squares / (double)(kept * (kept - 1)));
    double reach = error * student_quantile(error_rates[look] / (double)rivals, (unsigned)kept - 1);
    struct speedup speedup = {true, exp(mean), exp(mean - reach), exp(mean + reach),
                              .verdict = verdict_of(exp(mean - reach), exp(mean + reach))};
    // 2.8 standard errors settle it four times in five.
    if (speedup.verdict == SPEED_UNCLEAR)
        speedup.more_needed =
            fmax(pow(2.8 * error / fmax(fabs(mean), NEGLIGIBLE - fabs(mean)), 2), 1.5);
    return speedup;
}

bool speedup_is_settled(const round_pairs *pairs, size_t rivals)
{
    size_t due = FIRST_LOOK;
    while (due < pairs->count)
        due += due / LOOK_SPACING;
    if (due != pairs->count)
        return false;
    struct speedup speedup = speedup_estimate(pairs, LOOK_EARLY, rivals);
    // "From 1.01 to 1.70" would be a verdict, but no answer.
    return speedup.verdict != SPEED_UNCLEAR &&
           log(speedup.high / speedup.value) <= fmax(fabs(log(speedup.value)) / 2, NEGLIGIBLE);
}

struct speedup speedup_doubt(struct speedup speedup, double factor)
{
    speedup.low *= fmin(factor, 1);
    speedup.high *= fmax(factor, 1);
    speedup.verdict = speedup.known ? verdict_of(speedup.low, speedup.high) : SPEED_UNCLEAR;
    return speedup;
}

void shuffle(size_t *items, size_t count)
{
    for (; count > 1; count--) {
        size_t random = 0;
        while (getrandom(&random, sizeof(random), 0) != sizeof(random))
            continue;
        size_t last = items[count - 1];
        items[count - 1] = items[random % count];
        items[random % count] = last;
    }
}
