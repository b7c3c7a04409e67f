#include "pagesnoop/pipeline/origins.h"

#include <stdlib.h>
#include <string.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/vector.h"

enum {
    REGION_SHIFT = 24,
    REGIONS_SEARCHED = 3, // on each side, the address's own included
    MOST_TOUCHES = 2 << 20,
    // Faults in random order leave gaps between sampled pages. Almost all are shorter than this
    // many times the pages that were skipped.
    WIDEST_GAP = 8,
};

typedef VECTOR(struct touch) touch_vector;

void origins_deinit(struct origins *origins)
{
    MAP_FOR_EACH(entry, &origins->regions)
        VECTOR_FREE((touch_vector *)entry->value.pointer);
    map_free_all(&origins->regions);
    *origins = (struct origins){0};
}

bool origins_apply_to(const struct mapping_range *range)
{
    return range && range->mapping->backing == BACKING_ANON;
}

static uint64_t end_of(const struct touch *touch)
{
    return touch->start + (UINT64_C(1) << touch->page_shift);
}

static size_t count_below(const touch_vector *touches, uint64_t address)
{
    return VECTOR_SEARCH(touches, touch, touch->start < address);
}

static void forget(struct origins *origins, uint64_t start, uint64_t end)
{
    for (uint64_t region = start >> REGION_SHIFT; region << REGION_SHIFT < end; region++) {
        touch_vector *touches = map_pointer(&origins->regions, region, 0);
        if (!touches)
            continue;
        size_t first = VECTOR_SEARCH(touches, touch, end_of(touch) <= start);
        size_t after = max_u64(first, count_below(touches, end));
        memmove(touches->items + first, touches->items + after,
                (touches->count - after) * sizeof(struct touch));
        touches->count -= after - first;
        origins->count -= after - first;
    }
}

void origins_note(struct origins *origins, uint32_t tid, struct touch touch)
{
    if (origins->count == MOST_TOUCHES)
        origins_deinit(origins);

    // If the faults since the thread's last sample account for the pages in between, those have
    // all faulted anew, and what was known of them is over.
    struct touch *latest = &origins->latest[tid % ARRAY_SIZE(origins->latest)];
    uint64_t start = touch.start, end = end_of(&touch);
    uint64_t reach = min_u64((uint64_t)(touch.period - 1) << touch.page_shift, GIB) * 2;
    if (latest->frame && start - end_of(latest) <= reach)
        start = end_of(latest);
    else if (latest->frame && latest->start - end <= reach)
        end = latest->start;
    forget(origins, start, end);
    *latest = touch;

    union map_value *slot = map_slot(&origins->regions, touch.start >> REGION_SHIFT, 0);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(touch_vector));
    touch_vector *touches = slot->pointer;
    VECTOR_RESERVE(touches, 1);
    struct touch *place = touches->items + count_below(touches, touch.start);
    memmove(place + 1, place, (size_t)(touches->items + touches->count++ - place) * sizeof(touch));
    *place = touch;
    origins->count++;
}

// The last touch that starts at or below the address, or the first above it. Those from before the
// range was mapped are of other memory.
static const struct touch *nearest(const struct origins *origins, const struct mapping_range *range,
                                   uint64_t address, bool above)
{
    for (uint64_t i = 0; i < REGIONS_SEARCHED; i++) {
        const touch_vector *touches =
            map_pointer(&origins->regions, (address >> REGION_SHIFT) + (above ? i : -i), 0);
        size_t at = touches ? count_below(touches, address + 1) - !above : 0;
        for (; touches && at < touches->count; at += above ? 1 : SIZE_MAX) {
            const struct touch *touch = &touches->items[at];
            if (touch->start < range->start || touch->start >= range->end)
                return NULL;
            if (touch->time >= range->replaced)
                return touch;
        }
    }
    return NULL;
}

void origins_find(const struct origins *origins, const struct mapping_range *range,
                  struct sample *sample)
{
    const struct touch *below =
        origins->count ? nearest(origins, range, sample->address, false) : NULL;
    if (!below)
        return;
    const struct touch *above =
        sample->address < end_of(below) ? below : nearest(origins, range, sample->address, true);
    if (!above)
        return;
    uint64_t skipped = max_u64(below->period, above->period) - 1;
    if (above != below && (above->start - end_of(below)) >>
                              min_u64(below->page_shift, above->page_shift) > WIDEST_GAP * skipped)
        return;
    sample->origin_below = below->frame;
    sample->origin_above = above->frame;
}
