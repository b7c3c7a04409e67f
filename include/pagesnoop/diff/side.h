// One of the two recordings of a comparison, reduced to its rows' weights in slices of time. Its
// memory follows the rows, not the length of the stream.
#pragma once

#include "pagesnoop/base/string_table.h"
#include "pagesnoop/diff/significance.h"
#include "pagesnoop/model/resident_sum.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/lookup.h"
#include "pagesnoop/query/row_table.h"
#include "pagesnoop/query/selection.h"
#include "pagesnoop/tally/unaddressed_sites.h"

struct side_event {
    const char *name;
    uint64_t id;
    bool has_huge_share;
    uint64_t samples;
    struct slices slices;
};

struct side_row {
    size_t event; // index
    double huge_weight, sized_weight;
    struct slices slices;
};

struct diff_side {
    struct collector collector; // stream the recording to its sink

    // Once finished:
    struct table keys; // the spec's keys, then `event` unless it is among them
    VECTOR(struct side_row) rows;
    VECTOR(struct side_event) events;
    struct summary summary;
    struct resident_sum resident;

    struct tally slicer;
    struct unaddressed_sites unaddressed;
    struct view_spec spec;
    bool sliced;           // the user did not ask for the key `time`
    uint64_t slice_length; // microseconds
    struct view *overall;
    struct lookup lookup;
    struct string_table labels;
    struct map label_words; // a mapping's id to the index of its label, plus 1
    struct row_table words; // numbers the rows
};

// It must not move afterwards. Of the spec, the keys and the filter count.
void diff_side_init(struct diff_side *side, const struct view_spec *spec);
void diff_side_deinit(struct diff_side *side);
// After the end of the stream.
void diff_side_finish(struct diff_side *side);
// Once both are finished: fills in their keys, so that rows are spelled alike.
void diff_sides_name_rows(struct diff_side *before, struct diff_side *after);
// As resident_sum_total counts it; empty where that leaves it open.
struct cell diff_side_resident(const struct diff_side *side);
