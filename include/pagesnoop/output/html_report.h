#pragma once

// The page of `report`.

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/query/view.h"
#include "pagesnoop/tally/heatmap.h"
#include "pagesnoop/tally/remarks.h"
#include "pagesnoop/tally/stack_profile.h"

#include <stdio.h>

enum {
    HTML_SIZE_LIMIT = 4900000, // bytes, whatever the report holds
    HTML_HEAT_CELLS = 200000,  // the most that are worth gathering
    HTML_ROWS = 500,           // of one table, unless asked otherwise
};

enum html_table {
    HTML_SIZES,
    HTML_CHOSEN, // by the user's own keys; all zeros without any
    HTML_OWNERS,
    HTML_MAPPINGS,
    HTML_ORIGINS,
    HTML_VARIABLES,
    HTML_FUNCTIONS,
    HTML_TABLE_COUNT
};

// None for HTML_CHOSEN.
extern const struct key_list html_table_keys[HTML_TABLE_COUNT];

struct html_report {
    const struct catalog *catalog;
    const struct filter *filter;                  // or NULL
    const struct advice *advice;                  // or NULL
    const struct remarks *remarks;                // or NULL
    struct view_result results[HTML_TABLE_COUNT]; // with split_sizes, sorted by percent
    size_t row_limit;
    const struct stack_profile *stacks;
    struct heatmap heatmap; // writing finishes it
};

// Write errors stay in the stream.
void html_report_write(FILE *file, struct html_report *report);
