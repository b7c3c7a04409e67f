// Carries types forward from a function's variables, along its control flow, to its accesses.
#pragma once

#include "pagesnoop/model/untyped.h"
#include "types/program.h"

struct traced_access {
    uint64_t address; // of the instruction
    struct value object;
    uint16_t size;
    bool is_float;
    uint8_t untyped; // enum untyped
};

typedef VECTOR(struct traced_access) traced_access_list;

// Appends the function's accesses by address. Appends none if it is beyond the limits.
void propagate_types(struct program *program, Dwarf_Die *function, traced_access_list *accesses);
