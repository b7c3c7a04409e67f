// Carries out advice on the running processes.
#pragma once

#include "pagesnoop/actions/advisor.h"
#include "pagesnoop/advice/promotion.h"

// What `promote` and `trial` demand of the kernel and their own rights. It also turns thread ids
// into their processes'.
MUST_CHECK struct error *check_collapse_rights(struct target *target, bool dry_run,
                                               const struct listener *listener);
// Adds an attempt for every byte of the advice's ranges, collapsing the best first. Each mapping is
// looked at afresh, and only processes that still belong to the target are touched. Returns whether
// a signal cut it short.
bool promote_ranges(struct promotion *promotion, const struct session_options *options);

struct promote_run {
    struct advisor before, after;
    struct promotion promotion;
};

// It must not move afterwards.
void promote_run_init(struct promote_run *run, bool dry_run);
void promote_run_deinit(struct promote_run *run);
// Samples, collapses, and samples again. After an error nothing has been changed.
MUST_CHECK struct error *promote(const struct session_options *sampling, uint64_t budget,
                                 struct promote_run *run);
// An error if blocks failed and none succeeded.
MUST_CHECK struct error *promotion_judge(const struct promotion *promotion);
