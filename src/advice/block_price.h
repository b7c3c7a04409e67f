// The memory that a huge page would add, as pages/precondition.h counts it.
#pragma once

#include "pagesnoop/advice/sampled_mappings.h"

// By a look at the live process where there is one, and otherwise the most that snapshots allow.
struct optional block_price(const struct sampled_mapping *sampled, uint64_t address);
