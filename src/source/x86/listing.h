// Finds the instructions in a listing. x86 cannot be decoded backwards, so both sweep forward.
#pragma once

#include "pagesnoop/source/recovery/listing.h"
#include "pagesnoop/source/x86/instruction.h"

// For a whole function: decodes forward from the first byte.
void listing_sweep(struct listing *listing);
// For code of which only `known` is sure to start an instruction: decodes forward from many
// earlier offsets, and keeps the boundaries that most of them agree on. `from_start` says that no
// code precedes the listing, which makes its first byte a likely boundary.
void listing_vote(struct listing *listing, size_t known, bool from_start);

bool listing_decode(const struct listing *listing, size_t offset, struct instruction *instruction);
