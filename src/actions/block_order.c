#include "actions/block_order.h"

#include <math.h>

DEFINE_ORDER(best_first, struct planned_block,
             COMPARE(b->worth, a->worth) ?: COMPARE(b->range->merit, a->range->merit) ?: COMPARE(a->range, b->range) ?: COMPARE(a->address, b->address))

void order_blocks(const struct advice *advice, planned_blocks *blocks)
{
    uint64_t size = advice->snapshots->pmd_size;
    VECTOR_FOR_EACH(range, &advice->ranges) {
        for (uint64_t at = range->start; range->collapsible && at < range->end; at += size) {
            struct advised_range block = advised_range_part(range, at, at + size);
            uint64_t extra = block.extra.known ? block.extra.value : size;
            double worth = extra ? block.small_weight / (double)extra : INFINITY;
            double merit = (double)map_number(&advice->merits, (uintptr_t)range->sampled, at);
            VECTOR_PUSH(blocks, (struct planned_block){range, at, worth, .merit = merit});
        }
    }
    VECTOR_SORT(blocks, best_first);
}
