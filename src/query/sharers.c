#include "pagesnoop/query/sharers.h"

#include "pagesnoop/base/vector.h"

#include <string.h>

void sharers_deinit(struct sharers *sharers)
{
    if (sharers->threads > 1)
        free(sharers->all);
}

static uint64_t *entries_of(struct sharers *sharers)
{
    return sharers->threads > 1 ? sharers->all : &sharers->only;
}

static void insert(struct sharers *sharers, size_t at, uint64_t entry)
{
    size_t count = sharers->threads++;
    if (count == 1)
        sharers->all = xmemdup((uint64_t[2]){sharers->only}, 2 * sizeof(entry));
    else if (is_power_of_two(count))
        sharers->all = xreallocarray(sharers->all, 2 * count, sizeof(entry));
    uint64_t *gap = entries_of(sharers) + at;
    memmove(gap + 1, gap, (count - at) * sizeof(entry));
    *gap = entry;
}

void sharers_add(struct sharers *sharers, uint64_t tid, bool stores)
{
    VECTOR(uint64_t) known = {entries_of(sharers), .count = sharers->threads};
    size_t at = VECTOR_SEARCH(&known, each, *each < 2 * tid);
    if (at == known.count || known.items[at] > 2 * tid + 1)
        insert(sharers, at, 2 * tid);
    uint64_t *entry = entries_of(sharers) + at;
    sharers->writers += stores && !(*entry & 1);
    *entry |= stores;
}
