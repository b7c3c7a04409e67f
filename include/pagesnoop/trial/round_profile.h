// A sink that divides samples among the rounds of a trial, and by whether they fell in its blocks.
#pragma once

#include "pagesnoop/query/collector.h"
#include "pagesnoop/trial/switcher.h"

#include <pthread.h>

// Weights, in the event's unit.
struct round_samples {
    uint64_t start, end; // by clock_now
    double tried;        // in the blocks
    double rest;         // known to be elsewhere, or no access
    double unplaced;     // may be either
    double huge, base;   // accesses among the rest, by page size
    double share_off;    // of the whole stream so far: the time between bursts
};

// The sink runs in the capture's thread, and the functions below in another.
struct round_profile {
    struct collector collector; // stream to its sink
    struct tally sorter;
    const struct switcher *switcher;
    uint64_t start_time;
    pthread_mutex_t lock;
    VECTOR(struct round_samples) rounds;
    uint64_t delivered; // all samples before this time have come
    double share_off;
};

// No block may be added to the switcher afterwards. `start_time` is the stream's start, by
// clock_now.
void round_profile_init(struct round_profile *profile, const struct switcher *switcher,
                        uint64_t start_time);
void round_profile_deinit(struct round_profile *profile);
// Returns the round's number.
size_t round_profile_begin(struct round_profile *profile);
void round_profile_end(struct round_profile *profile);
// False if some of the round's samples are still to come.
bool round_profile_get(struct round_profile *profile, size_t number, struct round_samples *round);
