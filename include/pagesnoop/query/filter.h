// Which samples to look at: all terms must hold. All zeros selects everything.
#pragma once

#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/keys.h"

// Holds if any of its values matches, or if none does when it is negated.
struct filter_term {
    enum key key;
    bool negated;
    VECTOR(struct filter_value) values;
};

// One piece of memory, whichever addresses it has; see view_result_pin.
struct filter_pin {
    uint64_t space;
    bool by_process;  // the space includes the shared objects that the process maps
    uint64_t mapping; // id, or 0 for any
    bool unmapped;    // only samples in no known mapping
    bool bounded;     // only the positions from `first` to `last`
    uint64_t first, last;
    uint64_t page_size; // or 0 for any
};

struct filter {
    VECTOR(struct filter_term) terms;
    VECTOR(struct filter_pin) pins;
    // Select among the samples without an address, not those with one or a mapping.
    bool unaddressed;
    char *description; // of the conditions as they were typed, or NULL
    uint64_t interval; // what one value of `time` spans, in nanoseconds; 0 for a second
};

void filter_deinit(struct filter *filter);
// Adds copies of the other's terms. It may be NULL.
void filter_extend(struct filter *filter, const struct filter *other);

// These leave the filter as it was if they fail, with a usage error.
MUST_CHECK struct error *filter_add_where(struct filter *filter, const char *text); // KEY=A,B
MUST_CHECK struct error *filter_add_range(struct filter *filter, const char *text); // START-END
MUST_CHECK struct error *filter_add_time(struct filter *filter, const char *text);  // FROM-TO
void filter_select_unaddressed(struct filter *filter);
// Requires the key to have the value that a view shows as this cell.
void filter_add_cell(struct filter *filter, enum key key, const struct cell *cell);

// These take NULL as the empty filter.
bool filter_has_trait(const struct filter *filter, enum key_trait trait);
column_set filter_columns(const struct filter *filter); // the SAMPLE_BITs that it reads
