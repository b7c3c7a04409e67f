#include "pagesnoop/pipeline/burst.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/cursor.h"

#define LONGEST_BURST (100 * MILLISECOND)

enum {
    MOST_BREAKPOINTS = 128,
    BREAKPOINTS_A_THREAD = 2, // of four, so that a debugger has some
    // In quarters of a hit.
    SAMPLE_CREDIT = 5,
    HIT_COST = 4,
    BURST_COST = 16,
    MOST_DEBT = 4096,
};

static void repay(struct burst_pool *pool, unsigned amount)
{
    pool->debt -= min_u64(pool->debt, amount);
}

void burst_pool_earn(struct burst_pool *pool)
{
    repay(pool, SAMPLE_CREDIT);
}

enum burst_start burst_start(struct burst_pool *pool, struct burst *burst, size_t least,
                             size_t most)
{
    size_t affordable = (MOST_DEBT - min_u64(pool->debt + BURST_COST, MOST_DEBT)) / HIT_COST;
    size_t hits = min_u64(min_u64(max_u64(least, most), BREAKPOINT_MOST_HITS), affordable);
    const union map_value *of_thread = map_find(&pool->set_by_thread, burst->tid, 0);
    if (!hits || hits < least || pool->set == MOST_BREAKPOINTS ||
        (of_thread && of_thread->number == BREAKPOINTS_A_THREAD))
        return BURST_MUST_WAIT;
    pool->debt += BURST_COST;
    if (!breakpoint_init(&burst->breakpoint, &pool->attr, (pid_t)burst->tid, burst->ip, hits))
        return BURST_REFUSED;
    pool->debt += hits * HIT_COST;
    pool->set++;
    map_slot(&pool->set_by_thread, burst->tid, 0)->number++;
    burst->hits_due = hits;
    burst->set_at = clock_now();
    return BURST_STARTED;
}

// Returns the size of the record at the cursor, and steps over it; 0 at the end.
static size_t next_record(struct cursor *in, const uint8_t **bytes)
{
    struct perf_event_header header;
    struct cursor peek = *in;
    cursor_read(&peek, &header, sizeof(header));
    *bytes = header.size ? cursor_take(in, header.size) : NULL;
    return *bytes ? header.size : 0;
}

void burst_collect(struct burst_pool *pool, struct burst *burst, bool last)
{
    if (!burst->hits_due)
        return;
    size_t before = burst->records.size;
    ring_drain(&burst->breakpoint.ring, &burst->records);
    struct cursor in = cursor_over(burst->records.bytes, burst->records.size);
    cursor_take(&in, before);
    for (const uint8_t *bytes; burst->hits_due && next_record(&in, &bytes);)
        burst->hits_due--;
    if (burst->hits_due && !last && clock_now() < burst->set_at + LONGEST_BURST)
        return;
    repay(pool, burst->hits_due * HIT_COST);
    burst->hits_due = 0;
    breakpoint_deinit(&burst->breakpoint);
    pool->set--;
    if (!--map_find(&pool->set_by_thread, burst->tid, 0)->number)
        map_remove(&pool->set_by_thread, burst->tid, 0);
}

void burst_decode(const struct burst_pool *pool, struct burst *burst,
                  const struct stream_event *event, struct target_view *view,
                  void (*visit)(const struct decode_request *hit, const struct sample *seen,
                                void *context),
                  void *context)
{
    struct cursor in = cursor_over(burst->records.bytes, burst->records.size);
    const uint8_t *bytes;
    for (size_t size; (size = next_record(&in, &bytes));) {
        struct perf_record record;
        struct decode_request hit = {event->decoder, &event->given.description, &record, view,
                                     .is_probe = true};
        struct sample seen = {0};
        if (perf_record_parse(&pool->attr, bytes, size, &record) &&
            record.type == PERF_RECORD_SAMPLE && record.sample.ip == burst->ip &&
            event->given.source->decode(&hit, &seen))
            visit(&hit, &seen, context);
    }
    buffer_deinit(&burst->records);
}

void burst_deinit(struct burst_pool *pool, struct burst *burst)
{
    burst_collect(pool, burst, true);
    buffer_deinit(&burst->records);
}
