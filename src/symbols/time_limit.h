// Cuts short library code that a hostile input can keep busy for ever.
#pragma once

#include "pagesnoop/base/util.h"

// Runs `work` on this thread, and abandons it after `limit` nanoseconds of CPU time: it must hold
// no lock and allocate nothing. Returns whether it finished. It takes over SIGVTALRM.
bool time_limit_run(void (*work)(void *context), void *context, uint64_t limit);
