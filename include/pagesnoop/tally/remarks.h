// What a stream tells besides its tables, a line each: who built the memory, what types it holds,
// how the code lies, what threads fight over, and what faults cost.
#pragma once

#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/builders.h"
#include "pagesnoop/tally/code_spread.h"
#include "pagesnoop/tally/contention.h"
#include "pagesnoop/tally/owner_shares.h"
#include "pagesnoop/tally/stall_tally.h"
#include "pagesnoop/tally/type_tally.h"

struct remarks {
    struct builders builders;
    struct code_spread code;
    struct type_tally types;
    struct contention contention;
    struct stall_tally stalls;
    struct owner_shares owners; // only an overview starts these
};

// Joins the collector's stream, and must not move afterwards.
void remarks_init(struct remarks *remarks, struct collector *collector);
// All zeros needs none, but may have it.
void remarks_deinit(struct remarks *remarks);
