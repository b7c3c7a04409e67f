// Tells real differences between blocks from the luck of sampling.
#pragma once

#include "pagesnoop/base/util.h"

struct block_estimate {
    double samples, weight; // as observed; `samples` may be fractional
    double expected;        // the weight that another run would be expected to give it
    bool stands_out;        // it has more samples than chance explains
};

// Takes one mapping's blocks in address order. A block that stands out keeps its own weight. The
// rest are split into stretches that differ beyond chance, and each gets the mean of its stretch.
void smooth_blocks(struct block_estimate *blocks, size_t count);
