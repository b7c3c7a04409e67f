// Which blocks a trial of a running process takes.
#pragma once

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/trial/switcher.h"

// Adds the blocks that the plan admits, and notes the rest as omissions. It is an error if those
// are the hotter part.
MUST_CHECK struct error *choose_planned_blocks(const struct promotion *plan,
                                               struct switcher *switcher);
// Adds the hottest huge pages that fit the budget, and could be split and collapsed again.
MUST_CHECK struct error *choose_huge_blocks(const struct advice *advice, struct switcher *switcher);
// The error for a trial that has no blocks left, with the reason that took the most.
NEW_ERROR struct error *nothing_to_switch(const struct switcher *switcher);
