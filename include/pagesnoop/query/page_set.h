// Which pages each row of a view has seen. It holds them in groups of neighbours: as a short list,
// and past that at a bit a page. All zeros is an empty set.
#pragma once

#include "pagesnoop/query/row_table.h"
#include "pagesnoop/query/sweep.h"

enum {
    GROUP_PAGES = 512,
    RECENT_BITMAPS = 1024,
};

#define DROPPED_ROW UINT32_MAX

struct page_bitmap {
    uint64_t words[GROUP_PAGES / 64];
};

struct recent_bitmap {
    uint64_t group; // the page number over GROUP_PAGES
    uint32_t series, index;
};

struct page_set {
    struct map series; // (row and page shift, space) to a number from 1
    struct row_table groups;
    VECTOR(struct page_bitmap) bitmaps;
    struct recent_bitmap recent[RECENT_BITMAPS]; // spares most samples the hash table
};

void page_set_deinit(struct page_set *set);

// Stands for one row's pages of one size in one space, until the next sweep.
uint32_t page_set_series(struct page_set *set, uint64_t row, uint64_t shift, uint64_t space);

// Drops the pages of ended spaces. `new_rows`, unless NULL, has each row's new number or
// DROPPED_ROW.
void page_set_sweep(struct page_set *set, struct sweep *sweep, const uint32_t *new_rows);

static inline struct recent_bitmap *page_set_recent(struct page_set *set, uint32_t series,
                                                    uint64_t page)
{
    return &set->recent[(page / GROUP_PAGES + series * 613) % RECENT_BITMAPS];
}

static inline bool page_bitmap_add(struct page_bitmap *bitmap, uint64_t page)
{
    uint64_t *word = &bitmap->words[page % GROUP_PAGES / 64], bit = UINT64_C(1) << page % 64;
    if (*word & bit)
        return false;
    *word |= bit;
    return true;
}

bool page_set_add_slowly(struct page_set *set, uint32_t series, uint64_t page);

// Returns whether the page, given by its number, is new to the series.
static inline bool page_set_add(struct page_set *set, uint32_t series, uint64_t page)
{
    const struct recent_bitmap *recent = page_set_recent(set, series, page);
    if (recent->group != page / GROUP_PAGES || recent->series != series)
        return page_set_add_slowly(set, series, page);
    return page_bitmap_add(&set->bitmaps.items[recent->index], page);
}
