// The inspector of live capture: answers the pipeline from /proc and /sys.
#pragma once

#include "capture/owner_lookup.h"
#include "capture/page_lookup.h"
#include "capture/snapshots.h"
#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/pipeline/target_filter.h"

struct known_thread {
    uint64_t process, until; // thread ids come round again
    pid_t tid;
    uint64_t pointer;
};

struct live_inspector {
    struct inspector inspector;
    struct target_filter *filter;
    const struct map *weights; // as in struct span, or NULL
    struct cgroup_hierarchy hierarchy;
    struct filesystems *filesystems;
    struct snapshots *snapshots; // or NULL; the inspector destroys it
    struct page_lookup *pages;
    struct owner_lookup owners;
    struct rate_limiter owner_time, listings;
    struct known_thread threads[256];
};

// `columns` are those that the sink wants.
struct live_inspector *live_inspector_create(const struct clock *clock,
                                             struct target_filter *filter, column_set columns);
void live_inspector_destroy(struct live_inspector *live);
