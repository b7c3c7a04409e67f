// An execute breakpoint on one thread that samples a fixed number of hits. The kernel then turns it
// off, so its cost is bounded even if we are stopped, and it goes with us if we are killed.
#pragma once

#include "pagesnoop/perf/event.h"
#include "pagesnoop/perf/ring.h"

enum {
    BREAKPOINT_MOST_HITS = 192
};

struct breakpoint {
    int fd;
    struct ring ring;
};

// False if the thread is gone, has no debug register free, or may not be watched.
bool breakpoint_init(struct breakpoint *breakpoint, const struct perf_event_attr *attr, pid_t tid,
                     uint64_t ip, unsigned hits);
void breakpoint_deinit(struct breakpoint *breakpoint);
