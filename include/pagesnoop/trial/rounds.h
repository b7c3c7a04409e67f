// Measures a running target in rounds, on one page size and then the other.
#pragma once

#include "pagesnoop/trial/counters.h"
#include "pagesnoop/trial/result.h"
#include "pagesnoop/trial/round_profile.h"

// A live trial takes at least so many, however short its duration.
enum {
    FEWEST_LIVE_PAIRS = 5
};

struct round {
    size_t samples; // its number in the profile
    double cpu_seconds, user_seconds, work;
    uint64_t length;
};

struct paired_rounds {
    struct round base, huge;
};

// Set those up to `length`; the rest start as zeros. An error with the errnum EINTR means that
// `cancel_fd` became readable.
struct rounds {
    struct switcher *switcher;
    struct round_profile *profile;
    struct counters *counters;
    enum measure measure;
    const char *command;
    int cancel_fd, ended_fd; // the second is readable once the target has exited
    uint64_t deadline;       // rounds are shortened to fit the fewest pairs before it; 0 for none
    uint64_t length;         // the least of a round; it grows to suit the count

    uint64_t step;           // how long the count stands still, if it does
    uint64_t reading_time;   // of the count
    uint64_t switch_cost[2]; // our CPU time for the last switch to base, and to huge pages
    uint64_t switching_time; // in all
    double call_share;       // of the target's CPU time, which the breakpoints take
    struct counts first;
    pid_vector spinners; // left out of all figures
    VECTOR(struct round) untouched;
    VECTOR(struct paired_rounds) pairs;
    unsigned spoiled, spoiled_in_a_row; // pairs that were left out
    unsigned falls;                     // of the command's count
};

void rounds_deinit(struct rounds *rounds);
// Checks the measure, before anything is changed.
MUST_CHECK struct error *rounds_check(struct rounds *rounds);
// Takes a few rounds of the target as it is, within about that time.
MUST_CHECK struct error *rounds_begin(struct rounds *rounds, uint64_t time);
// The length of a round at which the switching takes little of the time.
uint64_t rounds_gentle_length(const struct rounds *rounds);
// How long the next pair will take.
uint64_t rounds_pair_time(const struct rounds *rounds);
// Runs one pair, in random order. It is left out if the pages did not stay as they were set, or
// the target rested; a run of such pairs is an error. All rounds so far go if a thread is found to
// spin.
MUST_CHECK struct error *rounds_add_pair(struct rounds *rounds);
// Appends the pairs' rates by a measure, as far as their samples have come.
void rounds_rates(const struct rounds *rounds, enum measure measure, round_pairs *rates);
// The samples of all rounds on huge, or on base pages.
struct round_samples rounds_samples(const struct rounds *rounds, bool huge);
// The rate after switching there and back, over that before; empty unless they differ beyond noise.
struct cell rounds_against_start(const struct rounds *rounds);
