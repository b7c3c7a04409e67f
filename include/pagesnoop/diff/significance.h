// Whether a share differs between two recordings by more than sampling noise. Neighbouring samples
// are alike, so the noise is measured between slices of time and not taken from their number.
#pragma once

#include "pagesnoop/base/util.h"

enum {
    SLICE_COUNT = 32,
    FEWEST_SLICES = 8, // that hold samples
    FEWEST_SAMPLES = 100,
    SMALLEST_CHANGE = 2, // in percentage points
};

// The chance that a comparison of two alike recordings has any significant row.
#define FALSE_ALARM_RATE 0.01

struct slices {
    double weights[SLICE_COUNT];
};

// A row's part of its event.
struct sliced_share {
    const struct slices *part, *whole;
    uint64_t samples; // in the whole
};

double slices_total(const struct slices *slices);
// Joins neighbours, which leaves the second half empty.
void slices_halve(struct slices *slices);

// Whether there is enough of an event to judge its shares.
bool slices_suffice(const struct slices *whole, uint64_t samples);
// Both sides must suffice. `rows` is the number of shares that are being compared.
bool change_is_significant(const struct sliced_share *before, const struct sliced_share *after,
                           size_t rows);
