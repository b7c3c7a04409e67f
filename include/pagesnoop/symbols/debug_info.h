// A binary's DWARF, and which unit describes which address. It holds the debug sections in memory,
// and opens no file of its own.
#pragma once

#include "pagesnoop/symbols/binary.h"

#include <elfutils/libdw.h>

struct unit_range {
    uint64_t start, end;
    Dwarf_Die unit;
};

struct debug_info {
    Elf *elf, *shared_elf;
    Dwarf *dwarf, *shared;
    // dwz moved names and types to a file that was not found. Only lines may then be read.
    bool lacks_shared;
    VECTOR(struct unit_range) ranges;
};

// NULL if there is none, or it cannot be read. The binary must outlive it.
struct debug_info *debug_info_create(struct binary *binary);
void debug_info_destroy(struct debug_info *info);

// The compilation unit that holds the code at this address, or NULL.
Dwarf_Die *debug_info_unit(const struct debug_info *info, uint64_t address);
