#include "pipeline/probe_history.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/map.h"

#include <math.h>

enum {
    PAGE_BITS = 12,
    // A hit on a page that no other hit touched may take this many times longer than the rest.
    STALL_WEIGHT = 16,
};
// The most of the time that may go to other memory than counting the hits would say.
#define TOLERATED_SHIFT 0.1

static size_t length_of(const struct probe_history *history)
{
    return min_u64(history->added, PROBE_HISTORY_LENGTH);
}

void probe_history_add(struct probe_history *history, struct probe_hit hit)
{
    history->hits[history->added++ % PROBE_HISTORY_LENGTH] = hit;
}

bool probe_history_agrees(const struct probe_history *history, uint32_t mapping)
{
    const struct probe_hit *hits[PROBE_HISTORY_LENGTH];
    size_t count = 0;
    bool uniform = true;
    for (const struct probe_hit *hit = history->hits; hit < history->hits + length_of(history);
         hit++) {
        if (mapping && hit->mapping != mapping)
            continue;
        hits[count++] = hit;
        uniform &= hit->group == hits[0]->group && hit->page_shift == hits[0]->page_shift;
    }
    if (!count || uniform)
        return count;

    AUTO(map_deinit) struct map pages = {0};
    for (size_t i = 0; i < count; i++)
        map_slot(&pages, hits[i]->address >> PAGE_BITS, 0)->number++;
    // For each mapping and page size: its hits in the low half, and their weight in the high one.
    AUTO(map_deinit) struct map groups = {0};
    uint64_t total_weight = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t weight =
            map_find(&pages, hits[i]->address >> PAGE_BITS, 0)->number > 1 ? 1 : STALL_WEIGHT;
        map_slot(&groups, hits[i]->group, hits[i]->page_shift)->number += weight << 32 | 1;
        total_weight += weight;
    }
    double shift = 0;
    MAP_FOR_EACH(group, &groups)
        shift += fabs((double)(group->value.number >> 32) / (double)total_weight -
                      (double)(uint32_t)group->value.number / (double)count);
    return shift / 2 <= TOLERATED_SHIFT;
}

const struct probe_hit *probe_history_take(struct probe_history *history, uint32_t mapping,
                                           uint64_t time)
{
    for (uint64_t i = history->added - length_of(history); i < history->added; i++) {
        struct probe_hit *hit = &history->hits[i % PROBE_HISTORY_LENGTH];
        if (!hit->used && hit->time >= time && (!mapping || hit->mapping == mapping)) {
            hit->used = true;
            return hit;
        }
    }
    return NULL;
}

size_t probe_history_unused(const struct probe_history *history, uint64_t time)
{
    size_t count = 0;
    for (size_t i = 0; i < length_of(history); i++)
        count += !history->hits[i].used && history->hits[i].time >= time;
    return count;
}
