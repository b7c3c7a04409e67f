// The answer to "are huge pages causing my spikes?".
#pragma once

#include "pagesnoop/output/printer.h"
#include "pagesnoop/tally/stall_tally.h"

// The longest stalls, the kernel's counters and the verdict. Nothing if there are no stalls.
void print_stalls(struct printer *printer, const struct stall_tally *stalls);
