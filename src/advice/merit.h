// Gives candidates their order, and finds how much of their samples they owe to chance.
#pragma once

#include "advice/ranking.h"

// Takes each sampled mapping's candidates together and in address order. Leaves those that have
// merit, best first, and sets the luck of their blocks.
void order_by_merit(candidate_list *candidates);
