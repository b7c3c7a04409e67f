// The host of live capture: answers the pipeline from /proc and /sys.
#pragma once

#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/capture/owner_lookup.h"
#include "pagesnoop/capture/page_lookup.h"
#include "pagesnoop/capture/snapshots.h"
#include "pagesnoop/pipeline/target_filter.h"

struct known_thread {
    uint64_t process, until; // thread ids come round again
    pid_t tid;
    uint64_t pointer;
};

struct live_host {
    struct host host;
    struct target_filter *filter;
    struct cgroup_hierarchy hierarchy;
    struct filesystems *filesystems;
    struct snapshots *snapshots; // or NULL; the host destroys it
    struct page_lookup *pages;
    struct owner_lookup owners;
    struct rate_limiter owner_time;
    struct known_thread threads[256];
};

// `columns` are those that the sink wants.
struct live_host *live_host_create(struct target_filter *filter, column_set columns);
void live_host_destroy(struct live_host *live);
