// A speed-up and its interval, from pairs of rounds that ran in random order.
#pragma once

#include "pagesnoop/base/vector.h"

#include <stdbool.h>

enum {
    FEWEST_PAIRS = 3,
    MOST_RUNS = 10000
};

// Rates of work, in any one unit. Both are above 0.
struct round_pair {
    double base, changed;
};

typedef VECTOR(struct round_pair) round_pairs;

enum speed_verdict {
    SPEED_UNCLEAR,
    SPEED_FASTER,
    SPEED_SLOWER,
    SPEED_SAME,
    SPEED_VERDICT_COUNT
};

extern const char *const speed_verdict_names[SPEED_VERDICT_COUNT];

// All zeros is no estimate.
struct speedup {
    bool known;
    double value, low, high;
    enum speed_verdict verdict;
    double more_needed; // for an unclear one: about how many times as many pairs would settle it
};

// Each look at the pairs is a chance to be wrong, so they share the 5%.
enum look {
    LOOK_ONLY,  // at an end that was fixed beforehand
    LOOK_EARLY, // before the end: it holds even for somebody who stops at a result that they like
    LOOK_LAST,  // at the end, where speedup_is_settled could have stopped it sooner
};

// The intervals of so many rivals all hold together.
struct speedup speedup_estimate(const round_pairs *pairs, enum look look, size_t rivals);
// Ask after each pair. If so, stop and take the early estimate.
bool speedup_is_settled(const round_pairs *pairs, size_t rivals);
// Widens the interval and the verdict to allow that the truth is `factor` times the estimate.
struct speedup speedup_doubt(struct speedup speedup, double factor);
// Changes the order of the items at random.
void shuffle(size_t *items, size_t count);
