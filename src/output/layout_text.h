// Draws a struct: its members with their shares, its holes and its cache lines.
#pragma once

#include "pagesnoop/output/printer.h"
#include "pagesnoop/tally/type_tally.h"

// Prints nothing for a type without members. `pages` is how many its samples fell on, or 0.
void print_layout(struct printer *printer, const struct type_tally *tally,
                  const struct data_type *type, uint64_t pages);
