// A burst opens events for each thread on each CPU, so of many threads it takes a random part.
// Those that have lately run the most have the best chance, and samples are weighted by it.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/host/tasks.h"

// Set the first two; the rest start as zeros.
struct thread_choice {
    size_t most; // at least 2
    uint64_t draws;
    struct map heat;       // by tid: CPU time, fading
    struct map one_chance; // by tid, of the latest choice: 1 over its chance, in 1/1024ths
};

void thread_choice_deinit(struct thread_choice *choice);
// Keeps the chosen in `tids`, from a random one on.
void thread_choice_make(struct thread_choice *choice, pid_vector *tids);
// How many threads like it a chosen one stands for.
double thread_choice_weight(const struct thread_choice *choice, uint32_t tid);
void thread_choice_learn(struct thread_choice *choice, uint32_t tid, uint64_t cpu_time);
