#pragma once

#include "source/recovery/basic_block.h"

// As in struct isa.
const struct instruction_summary *x86_earlier_accessor(const struct listing *listing,
                                                       const struct basic_block *block);
