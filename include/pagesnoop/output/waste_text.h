// What `advise` and `demote` say of the memory that huge pages waste.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/demotion.h"
#include "pagesnoop/output/printer.h"

// Whether the waste matters more than the gain, so that print_waste is the answer.
bool waste_leads(const struct advice *advice);
// The lines Waste, Why, Fix, Cost and Worth.
void print_waste(struct printer *printer, const struct advice *advice);
// For an answer that it does not lead: the line Waste alone, if it matters at all.
void print_waste_aside(struct printer *printer, const struct advice *advice);

// `target` is the options that name it, for a suggested command.
void print_demotion(struct printer *printer, const struct demotion *demotion, const char *title,
                    const char *target);
