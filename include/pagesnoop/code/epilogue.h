// A frame rule for x86-64 code that no table describes, from what the code does to the stack on its
// way to a return.
#pragma once

#include "pagesnoop/source/source.h"
#include "pagesnoop/symbols/frame_rule.h"

// For the instruction at `ip`, which is about to run. RULE_UNUSABLE if no return is in reach.
struct frame_rule epilogue_rule(struct target_view *view, uint64_t ip);
