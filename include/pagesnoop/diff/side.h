// One of the two recordings of a comparison, reduced to its rows' weights in slices of time. Its
// memory follows the rows, not the length of the stream.
#pragma once

#include "pagesnoop/diff/significance.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/unaddressed_sites.h"

struct side_event {
    const char *name;
    uint64_t id;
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

    struct sink slicer;
    struct unaddressed_sites unaddressed;
    struct view_spec spec; // with `time` as its last key, unless the user asked for that key
    bool sliced;
    struct view *overall, *recent;
    struct map row_by_hash;
};

// It must not move afterwards. Of the spec, the keys and the filter count.
void diff_side_init(struct diff_side *side, const struct view_spec *spec);
void diff_side_deinit(struct diff_side *side);
// After the end of the stream.
void diff_side_finish(struct diff_side *side);
