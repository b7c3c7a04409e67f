// The order in which advised blocks get their share of the allowance.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/pages/changer.h"

struct planned_block {
    const struct advised_range *range;
    uint64_t address;
    double worth; // samples for each byte that it adds; infinite if it adds none
    double merit; // the weight of its misses, as the ranking expects it
    struct change change;
};

typedef VECTOR(struct planned_block) planned_blocks;

// Lists the blocks of the collapsible ranges: the best worth first, then the best range, and then
// as the advice has them.
void order_blocks(const struct advice *advice, planned_blocks *blocks);
