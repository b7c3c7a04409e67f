// What the descendants of one process use, all together.
#pragma once

#include "pagesnoop/host/cpu_time.h"
#include "pagesnoop/host/family.h"

// With that of the children that have ended.
struct cpu_time usage_cpu_time(pid_t root);

// Set `root`; the rest start as zeros.
struct memory_peak {
    pid_t root; // its own memory does not count
    uint64_t bytes;
    struct family family;
    uint64_t next_look;
};

// Looks again if that is due, which keeps it to a fiftieth of the time.
void memory_peak_update(struct memory_peak *peak, uint64_t now);
void memory_peak_deinit(struct memory_peak *peak);
