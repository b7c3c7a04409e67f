// The text of `advise`.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/query/summary.h"

// What was sampled, and how much of it was on huge pages.
void print_advice_title(struct printer *printer, const struct advice *advice,
                        const struct summary *summary);
// Why there is nothing to promote, for any verdict but VERDICT_PROMOTE.
void print_other_verdict(struct printer *printer, const struct advice *advice);

// `limit` is of ranges; 0 shows the first few.
void print_advice(struct printer *printer, const struct advice *advice,
                  const struct summary *summary, size_t limit);

// The same without the title. On a page, it goes on with the card that is open.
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
