// The report as one self-contained web page.
#pragma once

#include "pagesnoop/query/heatmap.h"
#include "pagesnoop/query/view.h"

enum {
    HTML_SIZE_LIMIT = 4900000, // bytes, whatever the report holds
    HTML_HEAT_CELLS = 200000,  // the most that are worth gathering
    HTML_ROWS = 500,           // of one table, unless asked otherwise
};

enum html_table {
    HTML_SIZES,     // by page size and kind
    HTML_MAPPINGS,  // by mapping
    HTML_VARIABLES, // by variable
    HTML_FUNCTIONS, // by function
    HTML_CHOSEN,    // by the user's own keys; all zeros without any
    HTML_TABLE_COUNT
};

struct html_report {
    const struct catalog *catalog;
    const struct filter *filter;                  // or NULL
    struct view_result results[HTML_TABLE_COUNT]; // with split_sizes, sorted by percent
    size_t row_limit;
    struct heatmap heatmap; // writing finishes it
};

// Write errors stay in the stream.
void html_write(FILE *file, struct html_report *report);
