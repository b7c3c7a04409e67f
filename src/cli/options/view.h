// The VIEW and FILTERS option groups, as argp children.
#pragma once

#include "pagesnoop/query/view.h"

#include <argp.h>

// --by, --by-page-size, --sort and --limit. Its input is a zeroed struct view_spec; --limit 0 sets
// SIZE_MAX. Once its default keys are in, the command calls view_check.
extern const struct argp view_argp;

// Each takes a zeroed struct filter as its input.
extern const struct argp where_argp;  // --where
extern const struct argp filter_argp; // --where, --range and --time

// The input_read flags that a view of this spec needs.
unsigned view_input_flags(const struct view_spec *spec);
