// From Linux 6.19 perf can leave the user part of a call chain for later. A sample then holds a
// cookie, and a record at the thread's return to user mode holds the chain.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/perf/record.h"

// All zeros is empty.
struct deferred_chains {
    struct map by_cookie;
};

void deferred_chains_deinit(struct deferred_chains *chains);
// A chain is kept from when its record is queued until it has its turn, after all its samples.
void deferred_chains_keep(struct deferred_chains *chains, const struct perf_record *record);
void deferred_chains_drop(struct deferred_chains *chains, const struct perf_record *record);
// Empty if it has not come.
struct cursor deferred_chains_find(const struct deferred_chains *chains, uint32_t tid,
                                   uint64_t cookie);
