// The sentences that frame a report. Each returns text that is not yet escaped. Free it.
#pragma once

#include "pagesnoop/base/units.h"
#include "pagesnoop/query/summary.h"

// "myserver (pid 4121), 10.0 s, timer at 999 Hz"
char *report_title(const struct catalog *catalog, const struct summary *summary);
// "in bursts, 2.1% of the time".
struct short_text report_duty(const struct summary *summary);
// "shares are of the CPU time spent on memory accesses"
char *report_meaning(const struct catalog *catalog);
// "9,874 samples: 8,412 with an address (81% of all CPU time), 1,462 without, 0 lost"
char *report_counts(const struct summary *summary);
// Why samples have no address, or NULL if all have one.
char *report_causes(const struct summary *summary);
// "27.2% went to huge pages; 31.0% within mappings large enough to use them.", or NULL.
char *report_headline(const struct catalog *catalog, const struct summary *summary);
// Whether next to all of the access time is accounted for, or there is none.
bool report_coverage_is_good(const struct summary *summary);
// How far that share may be off and why, if more is unknown than sampling noise; or NULL.
char *report_doubt(const struct catalog *catalog, const struct summary *summary);
// Why nothing was selected, or NULL if something was.
char *report_why_empty(const struct catalog *catalog, const struct summary *summary);

// The sentences in which a reader of the numbers is warned: of losses, of throttling, and of
// whatever the stream itself warns of. They start in lower case. NULL past the last.
char *report_warning(const struct catalog *catalog, size_t index);
