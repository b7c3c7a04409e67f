#include "pagesnoop/trial/speedup.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/statistics.h"
#include "pagesnoop/base/util.h"

#include <math.h>
#include <sys/random.h>

#define ERROR_RATE 0.05
// Spent at each look, this adds up to less than that over hundreds of looks.
#define EARLY_ERROR_RATE 0.002
#define NEGLIGIBLE 0.02

enum {
    TRIMMED_PART = 10, // of the pairs, at each end
};

const char *const speed_verdict_names[SPEED_VERDICT_COUNT] = {"unclear", "faster", "slower",
                                                              "no-difference"};

DEFINE_ORDER(ascending, double, COMPARE(*a, *b))

static enum speed_verdict verdict_of(double low, double high)
{
    if (low >= 1 - NEGLIGIBLE && high <= 1 + NEGLIGIBLE)
        return SPEED_SAME;
    return low > 1 ? SPEED_FASTER : high < 1 ? SPEED_SLOWER : SPEED_UNCLEAR;
}

// Drift cancels within a pair. A burst of noise spoils single pairs, so this is the trimmed mean of
// the log ratios, with Tukey and McLaughlin's interval.
struct speedup speedup_estimate(const round_pairs *pairs, bool is_early)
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
    double reach =
        error * student_quantile(is_early ? EARLY_ERROR_RATE : ERROR_RATE, (unsigned)kept - 1);
    struct speedup speedup = {true, exp(mean), exp(mean - reach), exp(mean + reach),
                              .verdict = verdict_of(exp(mean - reach), exp(mean + reach))};
    // 2.8 standard errors settle it four times in five.
    if (speedup.verdict == SPEED_UNCLEAR)
        speedup.more_needed =
            fmax(pow(2.8 * error / fmax(fabs(mean), NEGLIGIBLE - fabs(mean)), 2), 1.5);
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
