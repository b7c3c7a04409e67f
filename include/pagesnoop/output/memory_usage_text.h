// The text of `maps`.
#pragma once

#include "pagesnoop/advice/memory_usage.h"
#include "pagesnoop/output/printer.h"

struct memory_usage_text {
    const char *title;  // who it is about
    const char *target; // the options that name them, for a suggested command
    size_t limit;       // of mappings; 0 shows the largest that could hold a huge page
};

void print_memory_usage(struct printer *printer, const struct memory_usage *usage,
                        const struct memory_usage_text *text);
