// The host of live capture: answers the pipeline from /proc and /sys.
#pragma once

#include "pagesnoop/capture/page_lookup.h"
#include "pagesnoop/capture/snapshots.h"
#include "pagesnoop/pipeline/target_filter.h"

struct live_host {
    struct host host;
    struct target_filter *filter;
    struct cgroup_hierarchy hierarchy;
    struct filesystems *filesystems;
    struct snapshots *snapshots; // or NULL; the host destroys it
    struct page_lookup *pages;
};

// `columns` are those that the sink wants.
struct live_host *live_host_create(struct target_filter *filter, column_set columns);
void live_host_destroy(struct live_host *live);
