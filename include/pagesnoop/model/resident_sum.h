// The resident memory of the processes that snapshots describe, with what they share counted once.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/snapshot.h"

// All zeros is empty.
struct resident_sum {
    struct map processes; // by id
    struct map commons;   // what several processes may map, by its identity
};

// Bytes. They differ where nothing tells how far the processes' parts of an object overlap.
struct resident_bounds {
    uint64_t least, most;
};

void resident_sum_deinit(struct resident_sum *sum);
// Takes process and mapping snapshots, and ignores other facts.
void resident_sum_add(struct resident_sum *sum, enum fact_kind kind, const void *fact);
// Each process counts as it was when it was largest.
struct resident_bounds resident_sum_total(const struct resident_sum *sum);
