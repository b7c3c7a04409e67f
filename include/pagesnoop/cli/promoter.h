// Carries out advice on the running processes.
#pragma once

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/capture/capture.h"

// Adds an attempt for every byte of the advice's ranges, collapsing the best first. Each mapping is
// looked at afresh, and only processes that still belong to the target are touched. Returns whether
// a signal cut it short.
bool promote_ranges(struct promotion *promotion, const struct target *target);
