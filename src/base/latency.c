#include "pagesnoop/base/latency.h"

#include "pagesnoop/base/util.h"

#include <stdio.h>
#include <string.h>

enum {
    BUCKET_BITS = 5 // 32 buckets for each power of two
};

void latencies_deinit(struct latencies *latencies)
{
    VECTOR_FREE(&latencies->buckets);
}

void latencies_add(struct latencies *latencies, uint64_t nanoseconds)
{
    uint64_t width = UINT64_C(1) << log2_u64(nanoseconds >> BUCKET_BITS);
    uint64_t least = align_down(nanoseconds, width);
    size_t at = VECTOR_SEARCH(&latencies->buckets, each, each->longest < least);
    if (at == latencies->buckets.count || latencies->buckets.items[at].longest - least >= width) {
        VECTOR_RESERVE(&latencies->buckets, 1);
        struct latency_bucket *gap = &latencies->buckets.items[at];
        memmove(gap + 1, gap, (latencies->buckets.count++ - at) * sizeof(*gap));
        *gap = (struct latency_bucket){0};
    }
    struct latency_bucket *bucket = &latencies->buckets.items[at];
    bucket->count++;
    bucket->longest = max_u64(bucket->longest, nanoseconds);
    latencies->count++;
}

uint64_t latencies_percentile(const struct latencies *latencies, unsigned percent)
{
    const struct latency_bucket *bucket = &latencies->buckets.items[latencies->buckets.count - 1];
    for (uint64_t above = latencies->count * (100 - percent) / 100;
         bucket > latencies->buckets.items && above >= bucket->count; bucket--)
        above -= bucket->count;
    return bucket->longest;
}

struct short_text format_latency(uint64_t nanoseconds)
{
    static const char *const units[] = {"us", "ms", "s"};
    double value = (double)nanoseconds / 1000;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= 1000;
    struct short_text result;
    (void)snprintf(result.text, sizeof(result.text), "%.*f %s", nanoseconds && value < 99.95, value,
                   units[unit]);
    return result;
}
