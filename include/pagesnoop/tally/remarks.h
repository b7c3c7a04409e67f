// What a stream tells besides its tables, a line each: who built the memory, what types it holds,
// and how the code lies.
#pragma once

#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/builders.h"
#include "pagesnoop/tally/code_spread.h"
#include "pagesnoop/tally/type_tally.h"

struct remarks {
    struct builders builders;
    struct code_spread code;
    struct type_tally types;
};

// Joins the collector's stream, and must not move afterwards.
void remarks_init(struct remarks *remarks, struct collector *collector);
// All zeros needs none, but may have it.
void remarks_deinit(struct remarks *remarks);
