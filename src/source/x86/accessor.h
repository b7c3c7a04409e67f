#pragma once

#include "source/recovery/basic_block.h"
#include "source/x86/listing.h"

// mfence, or the locked change of nothing on the stack that compilers use for it.
bool x86_is_fence(const struct instruction *instruction);

// As in struct isa.
const struct instruction_summary *x86_earlier_accessor(const struct listing *listing,
                                                       const struct basic_block *block);
