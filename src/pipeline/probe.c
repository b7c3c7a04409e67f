#include "pipeline/probe.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/host/tasks.h"

#define LONGEST_PROBE (100 * MILLISECOND)

enum {
    MOST_BREAKPOINTS = 128,
    BREAKPOINTS_A_THREAD = 2, // of four, so that a debugger has some
    // In quarters of a hit.
    SAMPLE_CREDIT = 5,
    HIT_COST = 4,
    PROBE_COST = 16,
    MOST_DEBT = 4096,
};

static void repay(struct probe_pool *pool, unsigned amount)
{
    pool->debt -= min_u64(pool->debt, amount);
}

void probe_pool_earn(struct probe_pool *pool)
{
    repay(pool, SAMPLE_CREDIT);
}

enum probe_start probe_start(struct probe_pool *pool, struct probe *probe, size_t least,
                             size_t most)
{
    size_t affordable = (MOST_DEBT - min_u64(pool->debt + PROBE_COST, MOST_DEBT)) / HIT_COST;
    size_t hits = min_u64(min_u64(max_u64(least, most), BREAKPOINT_MOST_HITS), affordable);
    const union map_value *of_thread = map_find(&pool->set_by_thread, probe->tid, 0);
    if (pool->is_closed || !hits || hits < least || pool->set == MOST_BREAKPOINTS ||
        (of_thread && of_thread->number == BREAKPOINTS_A_THREAD))
        return PROBE_MUST_WAIT;
    pool->debt += PROBE_COST;
    // A debugger needs the same few registers, and expects to have them all.
    if (task_is_traced((pid_t)probe->tid) ||
        !breakpoint_init(&probe->breakpoint, &pool->attr, (pid_t)probe->tid, probe->ip, hits))
        return PROBE_REFUSED;
    pool->debt += hits * HIT_COST;
    pool->set++;
    map_slot(&pool->set_by_thread, probe->tid, 0)->number++;
    probe->hits_due = hits;
    probe->set_at = pool->clock->now();
    return PROBE_STARTED;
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

void probe_collect(struct probe_pool *pool, struct probe *probe, bool last)
{
    if (!probe->hits_due)
        return;
    size_t before = probe->records.size;
    ring_drain(&probe->breakpoint.ring, &probe->records);
    struct cursor in = cursor_over(probe->records.bytes, probe->records.size);
    cursor_take(&in, before);
    for (const uint8_t *bytes; probe->hits_due && next_record(&in, &bytes);)
        probe->hits_due--;
    if (probe->hits_due && !last && !pool->is_closed &&
        pool->clock->now() < probe->set_at + LONGEST_PROBE && !task_is_traced((pid_t)probe->tid))
        return;
    repay(pool, probe->hits_due * HIT_COST);
    probe->hits_due = 0;
    breakpoint_deinit(&probe->breakpoint);
    pool->set--;
    if (!--map_find(&pool->set_by_thread, probe->tid, 0)->number)
        map_remove(&pool->set_by_thread, probe->tid, 0);
}

void probe_decode(const struct probe_pool *pool, struct probe *probe,
                  const struct stream_event *event, struct target_view *view,
                  void (*visit)(const struct decode_request *hit, const struct sample *seen,
                                void *context),
                  void *context)
{
    struct cursor in = cursor_over(probe->records.bytes, probe->records.size);
    const uint8_t *bytes;
    for (size_t size; (size = next_record(&in, &bytes));) {
        struct perf_record record;
        struct decode_request hit = {event->decoder, &event->given.description, &record, view,
                                     .is_probe = true};
        struct sample seen = {0};
        if (perf_record_parse(&pool->attr, bytes, size, &record) &&
            record.type == PERF_RECORD_SAMPLE && record.sample.ip == probe->ip &&
            event->given.source->decode(&hit, &seen))
            visit(&hit, &seen, context);
    }
    buffer_deinit(&probe->records);
}

void probe_deinit(struct probe_pool *pool, struct probe *probe)
{
    probe_collect(pool, probe, true);
    buffer_deinit(&probe->records);
}
