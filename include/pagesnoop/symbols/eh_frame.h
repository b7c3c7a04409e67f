// Function boundaries from unwind tables, which survive stripping and also cover the PLT.
#pragma once

#include "pagesnoop/base/vector.h"

#include <stdint.h>

struct extent {
    uint64_t start, size;
};

typedef VECTOR(struct extent) extent_list;

// Appends, in address order, the functions that .eh_frame describes. `address` is the section's.
void eh_frame_list(const void *bytes, size_t size, uint64_t address, unsigned pointer_size,
                   extent_list *functions);
// Where .eh_frame starts, from the first bytes of .eh_frame_hdr at `address`; 0 if they do not say.
uint64_t eh_frame_start(const void *header, size_t size, uint64_t address);
