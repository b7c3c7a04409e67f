// Split DWARF: the program has only a skeleton of each unit, whose entries are in a .dwo file or in
// the package that dwp made of those.
#pragma once

#include "pagesnoop/symbols/debug_info.h"

// The full unit of a skeleton. False if it is not found. Ask once for each.
bool split_unit_open(struct debug_info *info, Dwarf_Die *skeleton, Dwarf_Die *unit);
