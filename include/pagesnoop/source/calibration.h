// Finds out where this machine's cores take a timer interrupt while a load is stalled, by sampling
// a pointer chase of our own.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/source/recovery/landing.h"

#include <stdint.h>

enum chase_place {
    CHASE_OUTSIDE,
    CHASE_AT_LOAD,
    CHASE_AFTER_LOAD,
    CHASE_ELSEWHERE,
    CHASE_PLACE_COUNT,
};

// A loop in assembly. Each load is followed by an instruction that does not need its value and then
// by one that does, so that a core that stalls at the first use is not taken for either kind.
struct chase {
    void (*evict)(const void *line); // from every cache
    void (*run)(const void *first);  // until a link is NULL; it looks after every CHASE_UNROLLING
    enum chase_place (*place_of)(uint64_t ip);
};

enum {
    CHASE_UNROLLING = 3
};

// The samples of one kind of core.
struct chase_counts {
    unsigned at[CHASE_PLACE_COUNT];
};

struct calibration {
    bool is_clear;
    enum landing landing; // LANDING_AFTER unless the other is clear
    char text[256];       // for people
};

// It is clear if every kind of core has enough samples, and most of them in the same place.
struct calibration calibration_judge(const struct chase_counts *kinds, size_t count);
// Takes about 30 ms on each kind of core that the calling thread may use.
MUST_CHECK struct error *calibration_measure(const struct chase *chase, struct calibration *result);
