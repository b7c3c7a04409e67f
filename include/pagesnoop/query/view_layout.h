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
    PART_FAULTS, // the same, of stalls
    PART_PERCENT,
    PART_STALL_TIME,
    PART_P99_STALL,
    PART_MAX_STALL,
    PART_PAGES,
    PART_HUGE_PERCENT,
    PART_TLB_MISSES,
    PART_MEAN_LATENCY,
    PART_TLB_MISS_PERCENT,
    PART_THREADS,
    PART_WRITERS,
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
    const struct view *view;   // these two are set by view_layout_init
    struct event_rows *events; // by id, with the dropped rows
};

// A usage error if the spec sorts by no column; the layout then sorts by percent.
MUST_CHECK struct error *layout_init(struct layout *layout, const struct view_spec *spec,
                                     bool several_events);
// The layout of the view's rows as they are now. The next two need it.
void view_layout_init(struct layout *layout, const struct view *view);
void view_layout_deinit(struct layout *layout);

// For qsort_r: orders two uint32_t row numbers, with the layout as its context.
int layout_compare_rows(const void *first, const void *second, void *context);

// Its text is lent by the view or the catalog.
struct cell layout_cell(const struct layout *layout, size_t column, size_t row);
// Whether the stream has several events, which then have a column.
static inline bool view_has_several_events(const struct view *view)
{
    return view->catalog->last_id[FACT_EVENT] > 1;
}

// The mapping whose name and extent the row shows, or NULL.
const struct mapping *view_row_mapping(const struct view *view, size_t row);
// The bytes that the word of an address key stands for.
uint64_t view_word_span(const struct view *view, enum key key, uint64_t word);
