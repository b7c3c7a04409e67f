// Fixes for code that is on base pages.
#pragma once

#include "pagesnoop/advice/fix.h"

// False, with the fix untouched, for code in memory that takes the same fix as data would.
bool fix_code(struct fix *fix, const struct subject *subject, unsigned reasons, uint64_t budget);
