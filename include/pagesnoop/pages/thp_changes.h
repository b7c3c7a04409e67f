// When a page anywhere on the machine may last have changed its size, by the kernel's THP counters.
// A finding that is younger than the changes which could overturn it still holds. mremap moves no
// counter.
#pragma once

#include <stdint.h>

enum thp_change {
    THP_COLLAPSE,
    THP_HUGE_FAULT,
    THP_DEMOTION, // a split, or a fault that fell back to a base page
    THP_RELEASE,  // any end of a huge leaf
    THP_CHANGE_COUNT
};

// All zeros has never looked.
struct thp_changes {
    uint64_t counts[THP_CHANGE_COUNT];
    uint64_t times[THP_CHANGE_COUNT]; // of the reading that first showed the count
};

// Takes the text of /proc/vmstat as it is at `now`. NULL makes every change as late as now.
void thp_changes_update(struct thp_changes *changes, const char *vmstat, uint64_t now);
