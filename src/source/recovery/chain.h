// Loads that chase a chain, such as `mov rax, [rax]` in a loop. Such a load destroys its address,
// but the value that it loaded gives the address of the next link, which can stand in for it.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/source/recovery/isa.h"
#include "pagesnoop/source/source.h"
#include "source/recovery/formula.h"

struct chain {
    struct formula formula;
    slot_id next; // the next link's address; 0 if the load is no chain
    struct plain_load load;
};

// Fills in a zeroed chain if the shortest loop through `load` provably takes its next address from
// what it loaded, and from nothing else that changes. The sample is at the following instruction.
void chain_find(const struct listing *listing, const struct instruction_summary *load,
                struct chain *chain);

// What following the links has shown, by code address and mapping. All zeros is empty.
struct chain_history {
    struct map records;
};

void chain_history_deinit(struct chain_history *history);

// In a list or tree that is linked both ways, the loaded node points back to the one that was read.
// Returns the address in that which still holds the loaded value, or 0.
uint64_t chain_step_back(const struct chain *chain, struct chain_history *history,
                         const struct registers *registers, struct target_view *view);

// Returns ACCURACY_INFERRED where the chain keeps to one mapping and page size, ACCURACY_MAPPING
// where it keeps to one mapping, and otherwise ACCURACY_NONE.
enum accuracy chain_stand_in(const struct chain *chain, struct chain_history *history,
                             const struct registers *registers, struct target_view *view,
                             uint64_t *address);
