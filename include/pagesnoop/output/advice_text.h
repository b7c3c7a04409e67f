// The evidence that `advise -v` adds to its answer.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/query/summary.h"
#include "pagesnoop/tally/remarks.h"

// What was sampled, and how much of it was on huge pages. `selection` describes the part of the
// recording that the advice is on, or is NULL.
void print_advice_counts(struct printer *printer, const struct advice *advice,
                         const struct summary *summary, const char *selection,
                         const struct remarks *remarks);
// For advice on a file: what the file lacks, or NULL. Free it.
char *advice_caveat(const struct advice *advice);

// Why there is nothing to promote, for any verdict but VERDICT_PROMOTE.
void print_other_verdict(struct printer *printer, const struct advice *advice);

// The ranges, their price and each fix in full. `limit` is of ranges; 0 shows the first few.
void print_advice_findings(struct printer *printer, const struct advice *advice, size_t limit);

// The table of ranges, for a command that appends columns of its own.
enum {
    RANGE_TEXT_COLUMNS = 7
};
void range_text_add_columns(struct table *table);
struct cell *range_text_add_row(struct table *table, const struct advice *advice,
                                const struct advised_range *range);
// Prints the first `limit` rows, or the first few for 0.
void print_range_table(struct printer *printer, struct table *table, size_t limit);
