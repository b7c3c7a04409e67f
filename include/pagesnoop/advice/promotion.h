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
};

struct promotion {
    const struct advice *advice;
    bool dry_run;
    VECTOR(struct attempt) attempts;
    const struct summary *before;
    const struct summary *after; // NULL if there was no second run
};

void promotion_deinit(struct promotion *promotion);
void promotion_add(struct promotion *promotion, struct attempt attempt);
// Puts the attempts in the order of their ranges.
void promotion_sort(struct promotion *promotion);
uint64_t promotion_bytes(const struct promotion *promotion, enum outcome outcome);

// For CSV and JSON: the columns, a row for each attempt, and the summary.
void promotion_tabulate(const struct promotion *promotion, struct table *table);
