// The figures of the runs of a trial by restart, and what follows from them.
#pragma once

#include "pagesnoop/trial/result.h"

// What is 0 or less was not measured, but the last three always are.
enum run_figure {
    RUN_SPEED, // the load's rate, or else runs a second
    RUN_LATENCY,
    RUN_CPU, // seconds for each unit of work
    RUN_PEAK,
    RUN_USER_TIME,
    RUN_SYSTEM_TIME,
    RUN_FAULTS,
    RUN_FIGURE_COUNT
};

struct run {
    uint64_t wall_time; // of the command, or of the load
    double figures[RUN_FIGURE_COUNT];
};

// One for each round, from the first.
typedef VECTOR(struct run) run_list;

// Whether more rounds would add little. `rivals` is the number of variants that are compared.
bool runs_are_decided(const run_list *as_is, const run_list *runs, size_t rivals);
// Fills in the variant's figures. Each is that of `as_is` times the estimated ratio, so that no two
// columns disagree.
void runs_conclude(const run_list *as_is, const run_list *runs, enum look look, size_t rivals,
                   struct variant *variant);
