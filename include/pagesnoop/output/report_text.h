// A report for people: what was sampled, the tables, and what they come to.
#pragma once

#include "pagesnoop/output/printer.h"
#include "pagesnoop/query/view.h"

// What the samples are and how many there are. The filter may be NULL.
void print_report_heading(struct printer *printer, const struct catalog *catalog,
                          const struct summary *summary, const struct filter *filter);
// The whole report. Several results, of one stream and filter, make an overview; their tables are
// rearranged.
void print_report(struct printer *printer, const struct catalog *catalog,
                  const struct filter *filter, struct view_result *results, size_t count);

// The results that make up an overview.
enum {
    OVERVIEW_SIZES,
    OVERVIEW_MAPPINGS,
    OVERVIEW_OWNERS,
    OVERVIEW_VARIABLES,
    OVERVIEW_VIEWS
};
