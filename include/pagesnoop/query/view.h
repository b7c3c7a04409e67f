// Aggregation: a view groups the samples that pass its filter into rows. Any number of views can
// be fed from one stream and share its catalog.
#pragma once

#include "pagesnoop/query/filter.h"
#include "pagesnoop/query/summary.h"

struct view_spec {
    struct key_list keys;        // none gives one row for each event
    const struct filter *filter; // or NULL; must outlive the view
    const char *sort;            // a column, or NULL for percent; see view_check
    size_t limit;                // 0 for every row
    size_t rows_needed; // without a limit: if not 0, a sweep may drop all but so many of each event
    uint64_t interval;  // of the key `time`, in nanoseconds; 0 for a second
    bool by_name;       // mappings are matched by name, without pid, start and end
    bool by_label;      // diff only: or rather by what text calls them, such as "Java heap"
    bool split_sizes;   // fill in each row's `sizes`
    bool skip_pages;    // leave the column `pages` empty, which saves time and memory
    bool of_stalls;     // the stream comes through model/stall_view.h, and the figures are times
};

struct size_share {
    uint64_t page_size; // 0 if unknown
    enum page_kind page_kind;
    uint64_t samples;
    double weight;
};

// The figures behind one row of the table.
struct view_row {
    uint64_t event; // id
    uint64_t samples;
    uint64_t event_rows;              // how many rows its event has, shown or not
    double weight, event_weight;      // percent is the one over the other
    double huge_weight, sized_weight; // and so is huge_percent; both are 0 for faults
    uint64_t mapping;                 // id of the one shown, with an address key or `mapping`
    const struct size_share *sizes;   // by size, then kind; the unknown comes last
    size_t size_count;
    struct filter_pin pin;
};

// Owns its strings, so it can outlive the view and the catalog.
struct view_result {
    // The key columns, then the figures. Its own summary is left for summary_describe to fill.
    struct table table;
    struct view_row *rows; // as many as the table has
    struct key_list keys;  // as in the spec, and `event` if the stream has several
    size_t key_columns;
    bool pins_memory; // the rows have a `pin`
    struct summary summary;
    struct size_share *shares; // what the rows' `sizes` point into
};

struct view;

// Whether `sort` names a column of this view, perhaps with ":asc" or ":desc". Figures sort
// downwards and keys upwards unless it says otherwise.
MUST_CHECK struct error *view_check(const struct view_spec *spec);
// The names of the columns that some view has after its keys; NULL past the last.
const char *view_figure_name(size_t index);
// The SAMPLE_BITs that batches must hold. With SAMPLE_VARIABLE too, a .bss is labelled with its
// program or library.
column_set view_columns(const struct view_spec *spec);

// Every id that the samples use must stay in the catalog until view_finish, or a sweep lets it go.
struct view *view_create(const struct view_spec *spec, const struct catalog *catalog);
void view_destroy(struct view *view);
// The catalog must have its header by now.
void view_add(struct view *view, const struct batch *batch);
// Fails once the view holds more than query/limits.h allows.
MUST_CHECK struct error *view_check_limits(const struct view *view);

// Lets go of what has ended. No result changes by it.
void view_sweep(struct view *view, struct sweep *sweep);

// Sorts what has been added so far. The view stays usable.
void view_finish(struct view *view, struct view_result *result);

void view_result_deinit(struct view_result *result);
// Narrows the filter to the samples of one row, for any later view of the same stream.
void view_result_pin(const struct view_result *result, size_t row, struct filter *filter);
