// What -g and --origins add to the plan of any source.
#pragma once

#include "pagesnoop/source/source.h"

MUST_CHECK struct error *plan_stacks(struct sampling_plan *plan,
                                     const struct sampling_options *options);
