// The text of `trial`.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/trial/result.h"

void print_process_trial(struct printer *printer, const struct trial_result *result,
                         const struct advice *advice);
void print_command_trial(struct printer *printer, const struct trial_result *result);
