// The text of `promote`.
#pragma once

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/output/printer.h"

// The result in a few lines. `later` is the advice from the second run, or NULL.
void print_promotion(struct printer *printer, const struct promotion *promotion,
                     const struct advice *later);
// What -v adds. `limit` is of ranges; 0 shows the first few.
void print_promotion_evidence(struct printer *printer, const struct promotion *promotion,
                              const struct advice *later, size_t limit);
