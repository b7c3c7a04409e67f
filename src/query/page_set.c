#include "pagesnoop/query/page_set.h"

#include "pagesnoop/base/cleanup.h"

enum {
    LISTED_PAGES = 3,
    SHIFT_BITS = 6
};

// A record of `groups`.
struct page_group {
    uint64_t series, number;
    uint16_t count; // past LISTED_PAGES, the list has the two halves of a bitmap's index
    uint16_t list[LISTED_PAGES];
};

void page_set_deinit(struct page_set *set)
{
    map_deinit(&set->series);
    row_table_deinit(&set->groups);
    VECTOR_FREE(&set->bitmaps);
}

uint32_t page_set_series(struct page_set *set, uint64_t row, uint64_t shift, uint64_t space)
{
    union map_value *slot = map_slot(&set->series, row << SHIFT_BITS | shift, space);
    if (!slot->number)
        slot->number = set->series.count;
    return (uint32_t)slot->number;
}

static struct page_group *group_at(const struct page_set *set, size_t index)
{
    return (struct page_group *)(void *)row_table_record(&set->groups, index);
}

static struct page_group *find_group(struct page_set *set, uint64_t series, uint64_t number)
{
    set->groups.key_words = 2;
    set->groups.record_words = sizeof(struct page_group) / sizeof(uint64_t);
    return group_at(set, row_table_find_one(&set->groups, (uint64_t[]){series, number}));
}

static uint32_t bitmap_index(const struct page_group *group)
{
    return (uint32_t)group->list[1] << 16 | group->list[0];
}

static void give_bitmap(struct page_set *set, struct page_group *group, struct page_bitmap bitmap)
{
    group->count = LISTED_PAGES + 1;
    group->list[0] = (uint16_t)set->bitmaps.count;
    group->list[1] = (uint16_t)(set->bitmaps.count >> 16);
    VECTOR_PUSH(&set->bitmaps, bitmap);
}

bool page_set_add_slowly(struct page_set *set, uint32_t series, uint64_t page)
{
    struct page_group *group = find_group(set, series, page / GROUP_PAGES);
    if (group->count <= LISTED_PAGES) {
        struct page_bitmap listed = {0};
        for (size_t i = 0; i < group->count; i++)
            page_bitmap_add(&listed, group->list[i]);
        if (!page_bitmap_add(&listed, page))
            return false;
        if (group->count < LISTED_PAGES)
            group->list[group->count++] = page % GROUP_PAGES;
        else
            give_bitmap(set, group, listed);
        return true;
    }
    *page_set_recent(set, series, page) =
        (struct recent_bitmap){group->number, series, bitmap_index(group)};
    return page_bitmap_add(&set->bitmaps.items[bitmap_index(group)], page);
}

void page_set_sweep(struct page_set *set, struct sweep *sweep, const uint32_t *new_rows)
{
    struct page_set kept = {0};
    map_reserve(&kept.series, set->series.count);
    AUTO_FREE uint32_t *new_series = xcalloc(set->series.count + 1, sizeof(*new_series));
    MAP_FOR_EACH(entry, &set->series) {
        uint64_t row = entry->key >> SHIFT_BITS, shift = entry->key % (1 << SHIFT_BITS);
        row = new_rows ? new_rows[row] : row;
        if (row != DROPPED_ROW && !sweep_space_has_ended(sweep, entry->subkey))
            new_series[entry->value.number] = page_set_series(&kept, row, shift, entry->subkey);
    }
    sweep->work += set->series.count;
    if (!new_rows && kept.series.count == set->series.count) {
        page_set_deinit(&kept);
        return;
    }
    for (size_t i = 0; i < set->groups.count; i++) {
        struct page_group group = *group_at(set, i);
        group.series = new_series[group.series];
        if (!group.series)
            continue;
        if (group.count > LISTED_PAGES)
            give_bitmap(&kept, &group, set->bitmaps.items[bitmap_index(&group)]);
        *find_group(&kept, group.series, group.number) = group;
    }
    sweep->work += kept.groups.count;
    page_set_deinit(set);
    *set = kept;
}
