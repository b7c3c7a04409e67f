// `report --format folded` and `--format pprof`.
#pragma once

#include "cli/input.h"
#include "cli/output.h"
#include "pagesnoop/query/view.h"

// Of the view, only the filter may be set.
MUST_CHECK struct error *report_stacks(const struct input_options *input,
                                       const struct view_spec *spec, struct output *output);
