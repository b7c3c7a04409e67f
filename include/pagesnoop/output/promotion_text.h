// The text of `promote`.
#pragma once

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/output/printer.h"

// `later` is the advice from the second run, or NULL. `limit` is of ranges; 0 shows the first few.
void print_promotion(struct printer *printer, const struct promotion *promotion,
                     const struct advice *later, size_t limit);
