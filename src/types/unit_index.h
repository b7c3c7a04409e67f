// What the units that have been read so far define: functions, variables, and the scopes and
// definitions of types. A unit is read once, when something in it is first asked for.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/symbols/debug_info.h"
#include "types/dies.h"

struct unit_index;

struct unit_index *unit_index_create(struct debug_info *info);
void unit_index_destroy(struct unit_index *index);

// Reads the unit that holds this entry, and those that it imports.
void unit_index_add(struct unit_index *index, Dwarf_Die *die);

// The entries that these return last as long as the index. NULL if there is none.

// The function of this unit that holds the address.
Dwarf_Die *unit_index_function(struct unit_index *index, Dwarf_Die *unit, uint64_t address);
Dwarf_Die *unit_index_function_starting(const struct unit_index *index, uint64_t address);

// The last variable that starts at or before the address.
Dwarf_Die *unit_index_variable(struct unit_index *index, uint64_t address, uint64_t *start);
// A variable of the whole program, by its qualified name.
Dwarf_Die *unit_index_external(const struct unit_index *index, const char *name);

// The definition of a struct that its own unit only declares. C++ compilers describe a class in
// just one unit, so for C++ this searches the top levels of the others.
Dwarf_Die *unit_index_definition(struct unit_index *index, Dwarf_Die *declaration);

// The first typedef in its unit that gives a struct a name with no leading underscore.
const char *unit_index_alias(struct unit_index *index, Dwarf_Die *aggregate);

bool unit_index_is_in_class(struct unit_index *index, Dwarf_Die *type);
// Appends the namespaces and classes around a type, each followed by "::".
void unit_index_print_scope(struct unit_index *index, Dwarf_Die *type, struct buffer *text);
