// One binary as the search for types sees it: its code, types, frames and global variables.
#pragma once

#include "pagesnoop/symbols/debug_info.h"
#include "pagesnoop/types/instruction_set.h"
#include "types/value.h"

struct program {
    struct binary *binary;
    const struct instruction_set *set;
    struct type_table table;
    Elf *elf;
    Dwarf_CFI *eh_frame, *debug_frame;
    bool is_fixed;      // not position-independent, so that any constant may be an address
    struct map got;     // the address of a slot to that of its variable
    struct map symbols; // where a variable starts to the entry that declares it
};

// The arguments must outlive it.
void program_init(struct program *program, struct binary *binary, struct debug_info *info,
                  const struct instruction_set *set);
void program_deinit(struct program *program);

// The canonical frame address before this instruction; its base is NO_REGISTER if it is not known.
struct sum program_frame(struct program *program, uint64_t address);

bool program_is_address(const struct program *program, int64_t constant);

// Turns a global address into a pointer into the variable there, if there is one.
bool program_find_variable(struct program *program, struct value *address);
