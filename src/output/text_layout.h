// Fitting a table's columns to the width of a terminal.
#pragma once

#include "output/short_names.h"
#include "pagesnoop/output/printer.h"

enum {
    COLUMN_GAP = 2
};

struct text_column {
    bool shown;
    size_t width;
    size_t bar; // 0 for none
    struct short_names names;
};

void column_append_title(struct buffer *out, const struct column *column);
// One for each column of the table. Free it.
struct text_column *text_layout(const struct table *table, size_t width, bool utf8);

// Fills in the `names`, for the caller to deinitialise. Where the table has no width to fit, only
// stacks, and C++ and Rust names, are shortened, since they can be ten lines long.
void text_layout_shorten(struct text_column *layout, const struct table *table, size_t width,
                         bool utf8);
