// /proc/PID/smaps. Reading it walks the page tables, so it costs in proportion to resident memory.
#pragma once

#include "pagesnoop/model/address_space.h"

#include <stdio.h>

// Sizes are bytes, and mean what they do in struct mapping_snapshot.
struct smaps_entry {
    struct vma vma;
    const char *flags;
    uint64_t page_size;
    uint64_t resident, huge, anonymous, multiply_mapped, swapped, merged;
    uint64_t dirty, lazy, proportional;
    struct optional eligible;
    bool last; // the visitor sets it to stop the reading
};

// Visits each complete entry, mapping only one at a time. False, with errno set, on a read error.
bool smaps_parse(FILE *file, void (*visit)(struct smaps_entry *entry, void *context),
                 void *context);
