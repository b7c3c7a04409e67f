// The columns of a view, and each row's cell in them.
#pragma once

#include "pagesnoop/query/view_state.h"

enum part {
    PART_KEY,
    PART_OWNER, // the pid that address keys and `mapping` bring with them
    PART_START,
    PART_END,
    PART_EVENT, // where it is no key of the spec
    PART_SAMPLES,
    PART_PERCENT,
    PART_PAGES,
    PART_HUGE_PERCENT,
    PART_TLB_MISSES,
    PART_MEAN_LATENCY,
    PART_TLB_MISS_PERCENT,
    PART_COUNT,
};

struct layout_column {
    enum part part;
    size_t key_number; // in the spec, for PART_KEY
    const struct column *column;
};

struct layout {
    struct layout_column columns[MOST_KEYS + PART_COUNT];
    size_t count, key_columns;
    struct sort_order order;
    const struct view *view;     // these two are for layout_cell
    const double *event_weights; // by id
};

// A usage error if the spec sorts by no column; the layout then sorts by percent.
MUST_CHECK struct error *layout_init(struct layout *layout, const struct view_spec *spec,
                                     bool several_events);
// Its text is lent by the view or the catalog.
struct cell layout_cell(const struct layout *layout, size_t column, size_t row);
// The mapping whose name and extent the row shows, or NULL.
const struct mapping *view_row_mapping(const struct view *view, size_t row);
// The bytes that the word of an address key stands for.
uint64_t view_word_span(const struct view *view, enum key key, uint64_t word);
