// Puts records from independent rings in time order. All zeros is an empty queue.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/vector.h"

struct queued_record {
    uint64_t time;
    size_t offset;
    uint32_t size, event;
};

struct order {
    struct buffer bytes, spare_bytes;
    VECTOR(struct queued_record) records, spare_records;
    uint64_t latest;
    bool shuffled;
};

// Leaves an empty queue.
void order_deinit(struct order *order);
void order_push(struct order *order, uint64_t time, uint32_t event, const void *bytes,
                uint32_t size);
// Hands over the records up to `time`. Equal times keep the order that they were pushed in.
void order_release(struct order *order, uint64_t time,
                   void (*take)(void *context, const struct queued_record *record,
                                const uint8_t *bytes),
                   void *context);
