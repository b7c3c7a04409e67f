#include "pagesnoop/diff/significance.h"

#include "pagesnoop/base/statistics.h"

#include <math.h>

// An estimate from a few slices is rough, and near 1 it would make the variance endless.
#define HIGHEST_CORRELATION 0.8

struct estimate {
    double share, variance;
    unsigned slices;
};

double slices_total(const struct slices *slices)
{
    double total = 0;
    for (size_t i = 0; i < SLICE_COUNT; i++)
        total += slices->weights[i];
    return total;
}

void slices_halve(struct slices *slices)
{
    struct slices joined = {0};
    for (size_t i = 0; i < SLICE_COUNT; i++)
        joined.weights[i / 2] += slices->weights[i];
    *slices = joined;
}

static unsigned slices_used(const struct slices *slices)
{
    unsigned used = 0;
    for (size_t i = 0; i < SLICE_COUNT; i++)
        used += slices->weights[i] > 0;
    return used;
}

bool slices_suffice(const struct slices *whole, uint64_t samples)
{
    return samples >= FEWEST_SAMPLES && slices_used(whole) >= FEWEST_SLICES;
}

// The variance of a ratio of sums, widened where each slice resembles the one before it.
static struct estimate estimate_share(const struct sliced_share *sliced)
{
    double total = slices_total(sliced->whole);
    struct estimate estimate = {.share = slices_total(sliced->part) / total,
                                .slices = slices_used(sliced->whole)};
    double squares = 0, neighbour_products = 0, previous = 0;
    for (size_t i = 0; i < SLICE_COUNT; i++) {
        if (sliced->whole->weights[i] <= 0)
            continue;
        double residual =
            (sliced->part->weights[i] - estimate.share * sliced->whole->weights[i]) / total;
        squares += residual * residual;
        neighbour_products += residual * previous;
        previous = residual;
    }
    double correlation =
        squares > 0 ? fmin(fmax(neighbour_products / squares, 0), HIGHEST_CORRELATION) : 0;
    estimate.variance =
        squares * estimate.slices / (estimate.slices - 1) * (1 + correlation) / (1 - correlation);
    return estimate;
}

// Welch's test with Bonferroni's correction.
bool change_is_significant(const struct sliced_share *before, const struct sliced_share *after,
                           size_t rows)
{
    struct estimate a = estimate_share(before), b = estimate_share(after);
    double change = b.share - a.share;
    if (fabs(change) * 100 < SMALLEST_CHANGE)
        return false;
    // Slices can agree by luck, or by all being empty: never assume less noise than independent
    // samples would have.
    double count_a = (double)before->samples, count_b = (double)after->samples;
    double pooled = (a.share * count_a + b.share * count_b) / (count_a + count_b);
    a.variance = fmax(a.variance, pooled * (1 - pooled) / count_a);
    b.variance = fmax(b.variance, pooled * (1 - pooled) / count_b);
    double variance = a.variance + b.variance;
    double degrees =
        variance * variance /
        (a.variance * a.variance / (a.slices - 1) + b.variance * b.variance / (b.slices - 1));
    double tail = student_tail(change / sqrt(variance), (unsigned)fmax(degrees, 1));
    return tail * (double)rows < FALSE_ALARM_RATE;
}
