// Carries out advice on the running processes.
#pragma once

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/capture/capture.h"

// What `promote` and `trial` demand of their options, and of the kernel and their own rights. The
// second also turns thread ids into their processes'.
MUST_CHECK struct error *
check_collapse_options(const char *command, const struct capture_options *capture, uint64_t budget);
MUST_CHECK struct error *check_collapse_rights(struct target *target, bool dry_run);
// Adds an attempt for every byte of the advice's ranges, collapsing the best first. Each mapping is
// looked at afresh, and only processes that still belong to the target are touched. Returns whether
// a signal cut it short.
bool promote_ranges(struct promotion *promotion, const struct target *target);
