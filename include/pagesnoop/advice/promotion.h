// What came of acting on advice.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/model/outcome.h"
#include "pagesnoop/query/summary.h"

// Adjoining blocks of one advised range that had the same outcome.
struct attempt {
    const struct advised_range *range;
    uint64_t start, end;
    enum outcome outcome;
    struct optional extra; // the bytes that they added, or would have
};

struct promotion {
    const struct advice *advice;
    bool dry_run;
    VECTOR(struct attempt) attempts;
    uint64_t max_extra; // bytes, as far as the room allowed
    const struct summary *before;
    const struct summary *after; // NULL if there was no second run
};

void promotion_deinit(struct promotion *promotion);
// Puts the attempts in the order of their ranges, and makes one of like neighbours.
void promotion_join(struct promotion *promotion);
// The part of its range, with its own figures.
struct advised_range attempt_part(const struct attempt *attempt);
// The bytes, weights and price of all attempts with this outcome.
struct advised_range promotion_sum(const struct promotion *promotion, enum outcome outcome);
// "12% of the CPU time", or of the samples where they do not measure time. Free it.
char *share_of_time(const struct advice *advice, double weight);
// "--max-extra 96M would take it all". Free it.
char *max_extra_advice(uint64_t extra);
uint64_t promotion_bytes(const struct promotion *promotion, enum outcome outcome);
// Why a range cannot be collapsed, without a full stop. Free it.
char *collapse_obstacle(const struct advised_range *range);
// The command after which a restart of the program would let it be collapsed, or NULL. Free it.
#define COLLAPSE_CURE_LEAD "to allow it, restart the program after:"
char *collapse_cure(const struct advised_range *range);

// For CSV and JSON: the columns, a row for each attempt, and the summary.
void promotion_tabulate(const struct promotion *promotion, struct table *table);
