// A sink that divides samples among the rounds of a trial, and by whether they fell in its blocks.
#pragma once

#include "pagesnoop/query/collector.h"
#include "pagesnoop/trial/switcher.h"

#include <pthread.h>

// Weights, in the event's unit.
struct round_samples {
    uint64_t start, end; // by clock_now
    bool is_huge;
    double tried;      // in the blocks
    double rest;       // known to be elsewhere, or no access
    double unplaced;   // may be either
    double huge, base; // accesses among the rest, by page size
    double share_off;  // of the whole stream so far: the time between bursts
};

// Of the whole stream.
struct thread_samples {
    uint64_t count;
    double weight, tried;
    bool is_left_out; // of the rounds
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
    struct map threads; // by tid
    struct thread_samples all_threads;
    struct map sites; // (instruction, whether on huge pages) to the weight of its rest
};

// No block may be added to the switcher afterwards. `start_time` is the stream's start, by
// clock_now.
void round_profile_init(struct round_profile *profile, const struct switcher *switcher,
                        uint64_t start_time);
void round_profile_deinit(struct round_profile *profile);
// Returns the round's number.
size_t round_profile_begin(struct round_profile *profile);
void round_profile_end(struct round_profile *profile);
double round_profile_share_off(struct round_profile *profile);
// False if some of the round's samples are still to come.
bool round_profile_get(struct round_profile *profile, size_t number, struct round_samples *round);
// The rest should be a fixed cost of the work, and so grow alike everywhere. This is by how much
// its middle instruction grew more than its sum: above 1 where a part of it got faster too. It is 1
// where chance could explain the difference. Call it after the stream has ended.
double round_profile_skew(const struct round_profile *profile);
