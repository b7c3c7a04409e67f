// The text of `maps`.
#pragma once

#include "pagesnoop/analysis/inventory.h"
#include "pagesnoop/output/printer.h"

struct inventory_text {
    const char *title;  // who it is about
    const char *target; // the options that name them, for a suggested command
    size_t limit;       // of mappings; 0 shows the largest that could hold a huge page
};

void print_inventory(struct printer *printer, const struct inventory *inventory,
                     const struct inventory_text *text);
