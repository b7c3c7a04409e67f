// The output of `maps -a`.
#pragma once

#include "pagesnoop/advice/machine_usage.h"
#include "pagesnoop/output/printer.h"

// In any format. `limit` is of services; with 0, text shows what fits a screen.
void print_machine_usage(struct printer *printer, const struct machine_usage *usage, size_t limit);
