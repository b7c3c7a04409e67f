// What the debug information says about one function: where its variables are, and what it calls.
#pragma once

#include "pagesnoop/types/instruction_set.h"
#include "types/value.h"

// Stands for the canonical frame address.
enum {
    FRAME_REGISTER = SCRATCH_REGISTER + 1
};

// It holds before each instruction from `start` up to `end`. If the two are equal, it holds only
// on the way to the instruction at `start`.
struct declaration {
    uint64_t start, end;
    uint8_t reg;
    // If `size` is 0, the register holds a pointer to `offset` in an object of `type`. Else that
    // part of a variable lies in the `size` bytes at the register plus `displacement`.
    int64_t displacement;
    uint64_t size;
    struct type *type;
    int64_t offset;
};

struct declarations {
    VECTOR(struct declaration) all;
    struct map callees; // a return address to the index of the callee, plus 1
    VECTOR(Dwarf_Die) callee_dies;
};

// Stops early if the table's budget runs out.
void declarations_read(struct declarations *declarations, struct type_table *table,
                       Dwarf_Die *function);
void declarations_deinit(struct declarations *declarations);

// The function that a call with this return address goes to, or NULL.
Dwarf_Die *declarations_callee(const struct declarations *declarations, uint64_t return_address);
