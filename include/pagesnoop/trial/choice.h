// Which blocks a trial of a running process takes.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/trial/result.h"
#include "pagesnoop/trial/switcher.h"

// Adds the advised ranges, and marks as not collapsible those that could not be split again. It is
// an error if those are the hotter part.
MUST_CHECK struct error *choose_advised_blocks(struct advice *advice, struct switcher *switcher,
                                               struct trial_result *result);
// Adds the hottest huge pages that fit the budget, and could be split and collapsed again.
MUST_CHECK struct error *choose_huge_blocks(const struct advice *advice, struct switcher *switcher);
