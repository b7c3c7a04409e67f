// Which pages each row of a view has seen, at about a bit a page. All zeros is an empty set.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"

enum {
    BITMAP_PAGES = 512,
    RECENT_BITMAPS = 1024,
};

struct page_bitmap {
    uint64_t words[BITMAP_PAGES / 64];
};

struct recent_bitmap {
    uint64_t number; // the page number over BITMAP_PAGES
    uint32_t series, index;
};

struct page_set {
    struct map series;  // (row and page shift, space) to a number from 1
    struct map indexes; // (series, bitmap's number) to its index, plus 1
    VECTOR(struct page_bitmap) bitmaps;
    struct recent_bitmap recent[RECENT_BITMAPS]; // spares most samples the hash map
};

void page_set_deinit(struct page_set *set);
// Stands for one row's pages of one size in one space.
uint32_t page_set_series(struct page_set *set, uint64_t row, uint64_t shift, uint64_t space);
uint32_t page_set_find_bitmap(struct page_set *set, uint32_t series, uint64_t number);

// Returns whether the page, given by its number, is new to the series.
static inline bool page_set_add(struct page_set *set, uint32_t series, uint64_t page)
{
    uint64_t number = page / BITMAP_PAGES, bit = UINT64_C(1) << page % 64;
    struct recent_bitmap *recent = &set->recent[(number + series * 613) % RECENT_BITMAPS];
    if (recent->number != number || recent->series != series)
        *recent = (struct recent_bitmap){number, series, page_set_find_bitmap(set, series, number)};
    uint64_t *word = &set->bitmaps.items[recent->index].words[page % BITMAP_PAGES / 64];
    bool is_new = !(*word & bit);
    *word |= bit;
    return is_new;
}
