// A function's instructions, and the ways between them.
#pragma once

#include "types/declarations.h"
#include "types/program.h"

struct placed_step {
    uint64_t address;
    struct step step;
    struct type *result; // what the pointer that a call returns points to
    bool is_target;      // of a direct jump
};

typedef VECTOR(uint32_t) block_list;

struct block {
    uint32_t first, count; // of its steps
    block_list predecessors, successors;
};

// These two have no steps. One leads to the function's entry. The other lies between the indirect
// jumps and the blocks that nothing else leads to.
enum {
    ENTRY_BLOCK,
    INDIRECT_BLOCK
};

struct flow_graph {
    VECTOR(struct placed_step) steps; // by address
    VECTOR(struct block) blocks;
    block_list
        order; // but for loops, each comes after its predecessors, which are in this order too
};

// False if the function is too large, or its code cannot be read.
bool flow_graph_build(struct flow_graph *graph, struct program *program, Dwarf_Die *function,
                      const struct declarations *declarations);
void flow_graph_deinit(struct flow_graph *graph);

// How many steps lie before the address.
static inline size_t flow_graph_position(const struct flow_graph *graph, uint64_t address)
{
    return VECTOR_SEARCH(&graph->steps, step, step->address < address);
}
