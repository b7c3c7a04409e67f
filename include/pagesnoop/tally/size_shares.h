// How some samples divide among the page sizes, whatever their kinds.
#pragma once

#include "pagesnoop/query/view.h"

typedef VECTOR(struct size_share) size_share_list;

static inline void size_shares_add(size_share_list *sizes, const struct size_share *share)
{
    VECTOR_FOR_EACH(size, sizes) {
        if (size->page_size == share->page_size) {
            size->samples += share->samples;
            size->weight += share->weight;
            return;
        }
    }
    VECTOR_PUSH(sizes, *share);
}
