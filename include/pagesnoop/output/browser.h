// What the screen of `top` lists: one interval's samples, grouped, sorted and narrowed by the path
// that the user has drilled down. Every change takes effect at once, on the interval being shown.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/query/intervals.h"

struct browser_level {
    struct key_list keys;
    struct filter filter;
    char *title;          // of the row that led here, or of the first filter; escaped
    char *sort;           // a column
    bool reversed;        // against that column's usual direction
    char *followed;       // identifies the row that the cursor stays on; NULL keeps it on the first
    struct buffer search; // only rows whose keys contain this are listed
};

// Read the fields freely; change them through the functions.
struct browser {
    VECTOR(struct browser_level) levels;
    size_t limit;
    bool utf8, of_stalls;
    struct interval *interval; // NULL until the first has ended
    struct view_result result; // processes have a column `process` after their pid
    VECTOR(size_t) listed;     // rows of the result
    size_t cursor;             // in `listed`
};

// The SAMPLE_BITs that intervals must keep.
column_set browser_columns(const struct view_spec *spec);

void browser_init(struct browser *browser, const struct view_spec *spec, bool utf8);
void browser_deinit(struct browser *browser);

static inline struct browser_level *browser_level(const struct browser *browser)
{
    return &browser->levels.items[browser->levels.count - 1];
}

// Whether a column of the result is worth its room.
bool browser_shows(const struct browser *browser, size_t column);

// Takes ownership.
void browser_show(struct browser *browser, struct interval *interval);
void browser_move(struct browser *browser, long rows);
// From a cgroup to its processes, then mappings, then functions. Does nothing at the bottom.
void browser_enter(struct browser *browser);
// Clears the search if there is one, and otherwise goes up a level.
void browser_back(struct browser *browser);
// Groups the same samples by the next or the previous key.
void browser_regroup(struct browser *browser, int step);
// Sorts by the next or the previous column that has values.
void browser_sort(struct browser *browser, int step);
void browser_reverse(struct browser *browser);
// Whether the rows are in falling order.
bool browser_descends(const struct browser *browser);
// Call after editing the level's `search`.
void browser_search_changed(struct browser *browser);
