// Counts what the kernel dropped or throttled, and publishes it as one fact a round. All zeros has
// seen no loss.
#pragma once

#include "pagesnoop/model/publisher.h"
#include "pagesnoop/perf/record.h"

struct losses {
    struct loss unpublished, total;
    uint64_t from_rings;
};

// Times count from the start of the stream.

// Takes a LOST, LOST_SAMPLES or THROTTLE record.
void losses_take(struct losses *losses, const struct perf_record *record, uint64_t time);
// The rings have lost this many records in all: adds those that no record announced.
void losses_complete(struct losses *losses, uint64_t from_rings, uint64_t time);
void losses_add_untimed(struct losses *losses, uint64_t faults, uint64_t time);
void losses_publish(struct losses *losses, struct publisher *publisher);
