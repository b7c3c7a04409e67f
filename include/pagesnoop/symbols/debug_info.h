// A binary's DWARF, and which unit describes which address. It holds the debug sections in memory.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/symbols/binary.h"
#include "pagesnoop/symbols/dwarf_image.h"

struct die_range {
    uint64_t start, end;
    Dwarf_Die die;
};

typedef VECTOR(struct die_range) die_ranges;
typedef VECTOR(Dwarf_Die) die_vector;

struct debug_info {
    struct binary *binary;
    struct dwarf_image *image, *shared_image;
    Dwarf *dwarf, *shared;
    // dwz moved names and types to a file that was not found. Only lines may then be read.
    bool lacks_shared;
    die_ranges units;
    struct map functions; // a unit's address to its die_ranges, once it has been asked about
    struct dwarf_image *package;
    struct map split_units; // a skeleton's address to the full unit, or NULL
    uint64_t split_size;
    bool lacks_split; // one was asked for and not found
};

// NULL if there is none, or it cannot be read. The binary must outlive it.
struct debug_info *debug_info_create(struct binary *binary);
void debug_info_destroy(struct debug_info *info);

// The unit itself, or if that is the skeleton of a split one and the rest is found, that.
Dwarf_Die *debug_info_full_unit(struct debug_info *info, Dwarf_Die *unit);
// The compilation unit that holds the code at this address, or NULL.
Dwarf_Die *debug_info_unit(struct debug_info *info, uint64_t address);
// Appends the functions that are described as lying at this address.
void debug_info_functions(struct debug_info *info, uint64_t address, die_vector *functions);
