// A report for people: what was sampled, the tables, and what they come to.
#pragma once

#include "pagesnoop/output/printer.h"
#include "pagesnoop/query/view.h"
#include "pagesnoop/tally/remarks.h"

// Below this number, shares are called rough.
enum {
    FEW_SAMPLES = 100
};

// What the samples are and how many there are. The filter may be NULL.
void print_report_counts(struct printer *printer, const struct catalog *catalog,
                         const struct summary *summary, const struct filter *filter);

// A view's table without the columns that say nothing new, and why a key is unknown throughout.
void print_view_table(struct printer *printer, const struct catalog *catalog,
                      const struct key_list *keys, struct table *table);

// The share on huge pages with its doubts, or why there is nothing to show.
void print_report_conclusion(struct printer *printer, const struct catalog *catalog,
                             const struct summary *summary);

// For a page, which has no standard error: the last `limit` of the stream's warnings.
void print_stream_warnings(struct printer *printer, const char *lead, const struct catalog *catalog,
                           size_t limit);

// The one command to run after an overview of this file. NULL is the default recording.
void print_next_command(struct printer *printer, const char *path, bool is_of_code,
                        const struct view_result *overview);
// Those that have something to say.
void print_remarks(struct printer *printer, const struct remarks *remarks);

// The whole report. Several results, of one stream and filter, make an overview; their tables are
// rearranged. An overview prints all the remarks, with `owner_limit` owners or for 0 as many as fit
// a screen. Another report prints those on types.
void print_report(struct printer *printer, const struct catalog *catalog,
                  const struct filter *filter, struct view_result *results, size_t count,
                  const struct remarks *remarks, size_t owner_limit);

// The results that make up an overview.
enum {
    OVERVIEW_SIZES,
    OVERVIEW_VARIABLES,
    OVERVIEW_VIEWS
};
