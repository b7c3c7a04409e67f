// Turns a runtime's descriptor into the steps of a fix.
#pragma once

#include "pagesnoop/advice/fix.h"

// Adds the steps that get it huge pages, by its setting if one is left to try. `budget` is for
// `promote`, where that is all there is.
void runtime_ask(struct fix *fix, const struct subject *subject, unsigned reasons, uint64_t budget);
// Adds the steps that keep it off huge pages. False if it has no setting for that.
bool runtime_refuse(struct fix *fix, const struct subject *subject);
