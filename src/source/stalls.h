// Adds the events that time page faults to a source's plan, if the options ask for them.
#pragma once

#include "pagesnoop/source/source.h"

MUST_CHECK struct error *plan_stalls(struct sampling_plan *plan,
                                     const struct sampling_options *options);
