// What came of splitting the huge pages that are mostly zeros.
#pragma once

#include "pagesnoop/advice/reasons.h"
#include "pagesnoop/model/outcome.h"
#include "pagesnoop/query/table.h"

// Adjoining blocks of one mapping that had the same outcome. Sizes are bytes.
struct demoted_range {
    struct subject subject;
    uint64_t start, end;
    enum outcome outcome;
    uint64_t zeros;    // just before the split; 0 if they could not be read
    uint64_t returned; // as measured at the end, or in a dry run as expected
    uint64_t cleared;  // in huge pages that held nothing else
};

struct demotion {
    bool dry_run;
    VECTOR(struct demoted_range) ranges;
    uint64_t resident;          // before
    struct optional zero_bytes; // in all huge pages, before
    struct optional resident_after;
};

// Of all ranges with this outcome. Its end is their size, and its subject that of the largest.
struct demoted_range demotion_sum(const struct demotion *demotion, enum outcome outcome);
// The outcome of the blocks that were to be split.
static inline enum outcome demotion_aim(const struct demotion *demotion)
{
    return demotion->dry_run ? OUTCOME_DRY_RUN : OUTCOME_DEMOTED;
}
// For CSV and JSON: the columns of `promote`, a row for each range, and the summary.
void demotion_tabulate(const struct demotion *demotion, struct table *table);
