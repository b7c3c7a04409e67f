// Reasons and fixes, as `maps`, `advise` and `promote` print them.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/advice/hot_memory.h"
#include "pagesnoop/output/printer.h"

// Its brief form, as lines of an answer. The label stands on the first.
void print_fix_in_brief(struct printer *printer, const char *label, const struct fix *fix);
// Its steps, whether it needs a restart, its undoing and its risk.
void print_fix(struct printer *printer, struct fix *fix);
// Each distinct warning that a runtime of the ranges has against huge pages.
void print_runtime_cautions(struct printer *printer, const struct advice *advice);
// For each distinct fix among the ranges that `wanted` accepts, or all with NULL: whom it is for,
// why it is needed, and the fix.
void print_range_fixes(struct printer *printer, const struct advice *advice,
                       bool (*wanted)(const struct advised_range *range));
