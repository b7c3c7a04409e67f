// The distinct threads that used a piece of memory. All zeros is none.
#pragma once

#include "pagesnoop/base/util.h"

struct sharers {
    uint32_t threads, writers;
    // Twice a thread's tid, plus 1 if it stored. Most memory has one, which needs no allocation.
    union {
        uint64_t only;
        uint64_t *all; // ascending
    };
};

void sharers_deinit(struct sharers *sharers);
void sharers_add(struct sharers *sharers, uint64_t tid, bool stores);
