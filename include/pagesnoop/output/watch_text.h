// The text of `promote --watch`.
#pragma once

#include "pagesnoop/output/printer.h"
#include "pagesnoop/watch/report.h"

// A line for each kind of change, and under the last report a summary. `with_ranges` gives each
// range a line of its own.
void print_watch_report(struct printer *printer, const struct watch_report *report,
                        bool with_ranges);
