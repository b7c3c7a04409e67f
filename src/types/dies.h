// Reading DWARF entries that may be damaged, and a bound on the work that they can cause.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    DEEPEST_NESTING = 64, // of entries, and of types within types
};

// How many more entries, members and instructions may be looked at.
struct budget {
    uint64_t left;
};

static inline bool budget_spend(struct budget *budget, uint64_t work)
{
    budget->left = budget->left > work ? budget->left - work : 0;
    return budget->left;
}

// These also see the attributes of an entry's abstract origin and specification.
const char *die_name(Dwarf_Die *die);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target);
bool die_flag(Dwarf_Die *die, unsigned attribute);

// A constant that the entry itself has, or `otherwise`.
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);

// The DW_LANG_ of its unit, or 0.
int die_language(Dwarf_Die *die);
bool language_is_c(int language);

bool tag_is_aggregate(int tag);

// Visits the entries below `root` in order, each at most once; its children are at depth 1. The
// visitor returns whether to go on to an entry's children.
typedef bool die_visitor(void *context, Dwarf_Die *die, unsigned depth);
void die_walk(Dwarf_Die *root, die_visitor *visit, void *context);
