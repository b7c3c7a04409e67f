// What to do about a mapping's reasons, for the runtime that manages it.
#pragma once

#include "pagesnoop/advice/fix.h"

// For reasons from subject_reasons, for REASON_UNALIGNED alone or for REASON_COLD alone.
// `trial_budget` is what to give `promote`, where that is the fix.
void fix_init(struct fix *fix, const struct subject *subject, unsigned reasons,
              uint64_t trial_budget);
