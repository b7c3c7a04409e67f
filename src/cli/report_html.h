// `report --format html`.
#pragma once

#include "cli/input.h"
#include "pagesnoop/query/view.h"

// Reads the input once, so it may be a pipe. The spec's filter applies to the whole page, its limit
// to every table, and its keys add a table.
MUST_CHECK struct error *report_html(const struct input_options *input,
                                     const struct view_spec *spec, FILE *out);
