// The jumps, calls and returns of a target's functions, decoded once for all processes.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/source/source.h"
#include "pagesnoop/types/instruction_set.h"

// Places count from the function's start, so a target outside it may be negative.
struct transfer {
    int64_t place, next, target;
    enum step_flow flow;
    bool is_direct; // it has a target
};

typedef VECTOR(struct transfer) transfer_list;

struct function_flow {
    transfer_list transfers; // by place
    transfer_list direct;    // the direct ones again, by target
};

// A function in one process. All zeros is an unknown one.
struct function {
    uint64_t start, end;
    const struct function_flow *flow; // NULL if it cannot be decoded
};

// Set `set`, which may be NULL; the rest start as zeros.
struct control_flow {
    const struct instruction_set *set;
    struct map flows;  // by file and offset
    struct map linked; // where a process's stubs lead
    size_t transfers;
};

void control_flow_deinit(struct control_flow *known);
// Forgets everything once that is much. Functions found before are then invalid.
void control_flow_trim(struct control_flow *known);

struct function function_at(struct control_flow *known, struct target_view *view, uint64_t address);

// Where a call of this address arrives: there, or for a stub of the PLT, in another file.
uint64_t control_flow_link(struct control_flow *known, struct target_view *view, uint64_t address);

static inline bool function_holds(struct function function, uint64_t address)
{
    return address >= function.start && address < function.end;
}

// These need the function's flow.

// The last transfer that starts before the address, or NULL.
const struct transfer *function_transfer_before(struct function function, uint64_t address);
// The direct transfers to addresses from `first` to `last`, as a part of the function's own list.
transfer_list function_transfers_to(struct function function, uint64_t first, uint64_t last);
