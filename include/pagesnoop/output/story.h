// The sentences that frame a report. Each returns text that is not yet escaped. Free it.
#pragma once

#include "pagesnoop/analysis/summary.h"

// "myserver (pid 4121), 10.0 s, timer at 999 Hz"
char *story_title(const struct catalog *catalog, const struct summary *summary);
// "shares are of the CPU time spent on memory accesses"
char *story_meaning(const struct catalog *catalog);
// "9,874 samples: 8,412 with an address (81% of all CPU time), 1,462 without, 0 lost"
char *story_counts(const struct summary *summary);
// Why samples have no address, or NULL if all have one.
char *story_causes(const struct summary *summary);
// "27.2% went to huge pages; 31.0% within mappings large enough to use them.", or NULL.
char *story_headline(const struct catalog *catalog, const struct summary *summary);
// Whether the target is known to have used next to no CPU time.
bool story_target_slept(const struct summary *summary);
// Why nothing was selected, or NULL if something was.
char *story_emptiness(const struct catalog *catalog, const struct summary *summary);
