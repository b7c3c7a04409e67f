#include "pagesnoop/query/page_set.h"

void page_set_deinit(struct page_set *set)
{
    map_deinit(&set->series);
    map_deinit(&set->indexes);
    VECTOR_FREE(&set->bitmaps);
}

uint32_t page_set_series(struct page_set *set, uint64_t row, uint64_t shift, uint64_t space)
{
    union map_value *slot = map_slot(&set->series, row << 6 | shift, space);
    if (!slot->number)
        slot->number = set->series.count;
    return (uint32_t)slot->number;
}

uint32_t page_set_find_bitmap(struct page_set *set, uint32_t series, uint64_t number)
{
    union map_value *slot = map_slot(&set->indexes, series, number);
    if (!slot->number) {
        VECTOR_PUSH(&set->bitmaps, (struct page_bitmap){0});
        slot->number = set->bitmaps.count;
    }
    return (uint32_t)(slot->number - 1);
}
