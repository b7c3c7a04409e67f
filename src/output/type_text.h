// What the types of a report's samples come to, for people. The tally must have finished.
#pragma once

#include "pagesnoop/output/printer.h"
#include "pagesnoop/tally/type_tally.h"

enum {
    MOST_TYPES_ON_CARD = 15
};

// What follows a table by type or field: the share that has a type and why the rest has none, or,
// where the filter picks types, their layouts.
void print_type_notes(struct printer *printer, const struct type_tally *tally,
                      const struct filter *filter, const struct view_result *result);

// These two print nothing unless a noticeable share has a type.
void print_types_in_brief(struct printer *printer, const struct type_tally *tally);
void print_types_card(struct printer *printer, const struct type_tally *tally);
