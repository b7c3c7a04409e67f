// Which function ran, where several with the same code were folded into one.
#pragma once

#include "pagesnoop/symbols/debug_info.h"

#define AUTO_FOLDING AUTO(folding_deinit)

// All zeros where nothing was folded.
struct folding {
    char *name; // of the one that was called, or "{one|other}"
    // The entries of those that may have run. None unless all have one that describes this code.
    die_vector functions;
    // Whether the lines that the first one's unit has here are its own, and no other function's.
    bool has_own_lines;
    bool shares_source; // all are instances of one template
};

// `caller` lies within the call of the function, in the same file, or is 0 if that is not known.
struct folding folding_find(struct debug_info *info, uint64_t address, uint64_t caller);
void folding_deinit(struct folding *folding);
