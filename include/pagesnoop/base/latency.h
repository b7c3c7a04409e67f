// Lengths of time, from nanoseconds to minutes, and how they are spread.
#pragma once

#include "pagesnoop/base/units.h"
#include "pagesnoop/base/vector.h"

struct latency_bucket {
    uint64_t count, longest;
};

// A histogram whose size follows the spread of its values. All zeros is empty.
struct latencies {
    VECTOR(struct latency_bucket) buckets; // ascending
    uint64_t count;
};

void latencies_deinit(struct latencies *latencies);
void latencies_add(struct latencies *latencies, uint64_t nanoseconds);
// A value that was added, and that so many percent do not exceed. It is at most 3% above the least
// such value, and exact for 100. There must be one.
uint64_t latencies_percentile(const struct latencies *latencies, unsigned percent);

struct short_text format_latency(uint64_t nanoseconds); // 1.4 us, 412 us, 8.3 ms, 1.2 s
