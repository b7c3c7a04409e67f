// Carries out advice on the running processes.
#pragma once

#include "pagesnoop/actions/advisor.h"
#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/pages/changer.h"

struct change_limits {
    uint64_t budget;           // bytes of blocks; 0 for all that the advice recommends
    struct optional max_extra; // bytes of growth; unknown for the default
};

// A changer for the target's processes or cgroups. Deinitialise it even after an error.
MUST_CHECK struct error *changer_init_for(struct changer *changer, const struct target *target,
                                          bool dry_run);
// What `promote` and `trial` demand of the kernel and their own rights. It also turns thread ids
// into their processes'.
MUST_CHECK struct error *check_collapse_rights(struct target *target, bool dry_run,
                                               const struct listener *listener);
// For a machine that can sample only page faults.
MUST_CHECK struct error *no_heat_error(void);
// Adds the attempts of a dry run that admits only blocks which could be split again.
void promotion_plan_trial(struct promotion *promotion, struct changer *changer);

struct promote_run {
    struct advisor before, after;
    struct promotion promotion;
};

// It must not move afterwards.
void promote_run_init(struct promote_run *run, bool dry_run);
void promote_run_deinit(struct promote_run *run);
// Samples, collapses, and samples again. There is an attempt for every byte of the advice's ranges.
// After an error nothing has been changed.
MUST_CHECK struct error *promote(const struct session_options *sampling,
                                 struct change_limits limits, struct promote_run *run);
// An error if blocks failed and none succeeded.
MUST_CHECK struct error *promotion_judge(const struct promotion *promotion);
