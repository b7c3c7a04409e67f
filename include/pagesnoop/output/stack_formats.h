// Stacks in the formats that flame graphs and continuous profilers read. Write errors stay in the
// stream.
#pragma once

#include <stdio.h>

#include "pagesnoop/tally/stack_profile.h"

// One "root;...;leaf WEIGHT" line a stack. With several events, the event is the root.
void write_folded(const struct stack_profile *profile, FILE *file);

// A gzipped profile.proto.
void write_pprof(const struct stack_profile *profile, FILE *file);
