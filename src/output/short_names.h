#pragma once

// Shortens the names in a column so that they stay readable, and distinct as far as room allows.

#include "pagesnoop/base/map.h"
#include "pagesnoop/query/table.h"

// All zeros shortens nothing.
struct short_names {
    struct map by_cell;
};

void short_names_init(struct short_names *names, const struct table *table, size_t column,
                      size_t width, bool utf8);
void short_names_deinit(struct short_names *names);

// The escaped text to show for a cell of that column, or NULL if its own fits.
const char *short_name_of(const struct short_names *names, const struct cell *cell);
