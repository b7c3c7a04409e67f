// The memory that huge pages waste: zero filling that is there, and what khugepaged will add.
#pragma once

#include "pagesnoop/advice/fix.h"

// Whether so much waste is worth a change, in so much resident memory.
bool waste_matters(uint64_t bytes, uint64_t resident);
// A private mapping's zero filling, less what it shares with the relatives in `inherited`, which
// it joins. Start with an empty map.
uint64_t zero_bytes_once(const struct mapping_snapshot *mapping, struct map *inherited);
