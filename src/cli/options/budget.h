// The options that say how much memory may change its page size.
#pragma once

#include "pagesnoop/actions/promoter.h"

#include <argp.h>

struct budget_options {
    uint64_t budget, limit;
};

// --budget and --limit. Its input is a zeroed struct budget_options.
extern const struct argp budget_argp;
// --budget and --max-extra. Its input is a zeroed struct change_limits.
extern const struct argp change_limits_argp;
// What `promote` and `trial` demand of their options.
MUST_CHECK struct error *
check_collapse_options(const char *command, const struct capture_options *capture, uint64_t budget);
