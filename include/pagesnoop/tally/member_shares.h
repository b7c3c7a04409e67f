// How one type's samples fall on its members.
#pragma once

#include "pagesnoop/model/layout.h"
#include "pagesnoop/tally/type_tally.h"

struct member_shares {
    layout members;
    double *weights;        // an access that covers several members counts for each
    double total;           // of this layout
    double namesakes;       // of other layouts with the same name
    uint64_t sampled_bytes; // those of the members that took any
    bool has_open_end;      // samples fell in an array that runs on past the end
};

void member_shares_init(struct member_shares *shares, const struct type_tally *tally,
                        const struct data_type *type);
void member_shares_deinit(struct member_shares *shares);
