// Adds up the selected samples by stack and kind of page, for flame graphs.
#pragma once

#include "pagesnoop/query/collector.h"

struct stack_row {
    uint64_t event, site, stack, page_shift, page_kind;
    const char *owner; // or NULL
    uint64_t samples, weight;
};

struct stack_profile {
    const struct catalog *catalog;
    struct tally tally;
    struct map indexes; // a row's key to its index plus 1
    VECTOR(struct stack_row) rows;
};

// Joins the collector's stream, and must not move afterwards. The stream must give mappings their
// final owners from the start.
void stack_profile_init(struct stack_profile *profile, struct collector *collector);
void stack_profile_deinit(struct stack_profile *profile);
