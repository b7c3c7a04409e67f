// The text of `trial`.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/trial/result.h"

// `advice` is that of a running process. A page has all that `verbose` adds.
void print_trial(struct printer *printer, const struct trial_result *result,
                 const struct advice *advice, bool verbose);
