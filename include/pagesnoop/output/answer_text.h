// The answer of `advise` in a few lines: Hot, Why, Fix, Cost and Worth.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/tally/remarks.h"

// With the title, on a terminal of 80 columns.
enum {
    MOST_ANSWER_LINES = 14
};

// All but the title, for any verdict. `remarks` may be NULL.
void print_answer(struct printer *printer, const struct advice *advice,
                  const struct remarks *remarks);
// The line Fix alone, for a command that has measured or made the change. There must be a range.
void print_answer_fix(struct printer *printer, const struct advice *advice, bool with_promote);
