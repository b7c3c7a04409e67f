// A speed-up and its interval, from pairs of rounds that ran in random order.
#pragma once

#include "pagesnoop/base/vector.h"

#include <stdbool.h>

enum {
    FEWEST_PAIRS = 3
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

// `is_early` is for a look before the planned end. Its interval is wider, so that it holds even for
// somebody who watches and stops at a result that they like.
struct speedup speedup_estimate(const round_pairs *pairs, bool is_early);
// Changes the order of the items at random.
void shuffle(size_t *items, size_t count);
