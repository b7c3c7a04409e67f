// Reasons and fixes, as `maps`, `advise` and `promote` print them.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/output/printer.h"

// "heap", "anonymous", "libc.so.6": as reports call it. Free it.
char *subject_label(const struct subject *subject);
char *sampled_mapping_label(const struct sampled_mapping *sampled);

// Its steps, whether it needs a restart, its undoing and its risk.
void print_fix(struct printer *printer, struct fix *fix);
// Each distinct warning that a runtime of the ranges has against huge pages.
void print_runtime_cautions(struct printer *printer, const struct advice *advice);
// For each distinct fix among the ranges that `wanted` accepts, or all with NULL: whom it is for,
// why it is needed, and the fix.
void print_range_fixes(struct printer *printer, const struct advice *advice,
                       bool (*wanted)(const struct advised_range *range));
