// One process's sampled first touches, by address. Only some faults are sampled, so a page takes
// its origin from the nearest on each side, if they are near enough to speak for it.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/address_space.h"
#include "pagesnoop/model/sample.h"

struct touch {
    uint64_t start; // of the page
    uint64_t time, frame;
    uint32_t period; // the faults that it stands for
    uint8_t page_shift;
};

// All zeros has none.
struct origins {
    struct map regions; // of touches in address order
    size_t count;
    struct touch latest[4]; // a thread's, by its id
};

void origins_deinit(struct origins *origins);

// Whether a fault in this range brings new memory into being. It may be NULL.
bool origins_apply_to(const struct mapping_range *range);

void origins_note(struct origins *origins, uint32_t tid, struct touch touch);

// Sets both of the sample's origins, or neither. The range holds its address.
void origins_find(const struct origins *origins, const struct mapping_range *range,
                  struct sample *sample);
