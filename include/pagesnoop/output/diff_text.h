// A comparison of two recordings, for people.
#pragma once

#include "pagesnoop/diff/diff.h"
#include "pagesnoop/output/printer.h"

void print_diff_text(struct printer *printer, const struct diff *diff,
                     const struct diff_side sides[2]);
