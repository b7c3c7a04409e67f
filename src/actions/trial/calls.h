// The calls of one function as the measure of work, counted by a breakpoint in each thread.
#pragma once

#include "pagesnoop/trial/counters.h"

// In each of the counters' processes that has the function. It is an error if none has.
MUST_CHECK struct error *count_calls(struct counters *counters, const char *function);
