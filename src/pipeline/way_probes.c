#include "pipeline/way_probes.h"

#include "pagesnoop/base/clock.h"

// How long a verdict lasts. It is renewed half-way.
#define VERDICT_LIFE (2 * SECOND)
// A way that takes longer than this for a probe runs under 4,000 times a second.
#define SHORTEST_WATCH (8 * MILLISECOND)
#define IDLE_WAY (20 * SECOND)

enum {
    HITS = 32,
    FEWEST_QUESTIONS = 3,
    MOST_WAYS = 4096,
};

struct way {
    struct probe probe;
    uint64_t process, to;
    uint64_t asked_at, judged_at, checked_until;
    unsigned questions, hits, taken;
    bool is_being_checked, is_rare;
};

static void way_destroy(struct way_probes *probes, struct way *way)
{
    probe_deinit(probes->pool, &way->probe);
    free(way);
}

void way_probes_deinit(struct way_probes *probes)
{
    MAP_FOR_EACH(entry, &probes->ways)
        way_destroy(probes, entry->value.pointer);
    map_deinit(&probes->ways);
    VECTOR_FREE(&probes->watched);
}

static void count_hit(const struct decode_request *hit, const struct sample *seen, void *context)
{
    (void)seen;
    struct way *way = context;
    way->hits++;
    way->taken += !hit->next_ip || hit->next_ip == way->to;
}

// The sample shows that the thread reached the target while the breakpoint was set.
static void judge(struct way_probes *probes, struct way *way, const struct stream_event *event,
                  const struct decode_request *request)
{
    uint64_t time = request->record->time;
    probe_collect(probes->pool, &way->probe, false);
    probe_decode(probes->pool, &way->probe, event, request->view, count_hit, way);
    bool was_watched = time > way->probe.set_at + SHORTEST_WATCH &&
                       (way->probe.hits_due || time < way->checked_until);
    if (way->hits < HITS && !was_watched) {
        way->is_being_checked = way->probe.hits_due || time < way->checked_until;
        return;
    }
    probe_collect(probes->pool, &way->probe, true);
    way->is_rare = way->hits < HITS || !way->taken;
    way->judged_at = time;
    way->is_being_checked = false;
}

bool way_probes_is_rare(struct way_probes *probes, const struct stream_event *event,
                        const struct decode_request *request, uint64_t from)
{
    const struct perf_record *record = request->record;
    uint64_t key = hash_u64(from) ^ record->tid;
    struct way *way = map_pointer(&probes->ways, key, record->sample.ip);
    if (!way && probes->ways.count < MOST_WAYS)
        map_slot(&probes->ways, key, record->sample.ip)->pointer = way =
            xmemdup(&(struct way){.probe = {.tid = record->tid, .ip = from},
                                  .process = request->view->process,
                                  .to = record->sample.ip},
                    sizeof(*way));
    if (!way || way->process != request->view->process)
        return false;
    way->asked_at = record->time;
    if (way->is_being_checked)
        judge(probes, way, event, request);
    // A way in use is likely to stay so, and each check of it costs a whole probe.
    uint64_t renewal = way->is_rare ? VERDICT_LIFE / 2 : 2 * VERDICT_LIFE;
    if (++way->questions >= FEWEST_QUESTIONS && !way->is_being_checked &&
        record->time > way->judged_at + renewal) {
        buffer_deinit(&way->probe.records);
        way->hits = way->taken = 0;
        enum probe_start start = probe_start(probes->pool, &way->probe, HITS, HITS);
        way->is_being_checked = start == PROBE_STARTED;
        if (start == PROBE_STARTED)
            VECTOR_PUSH(&probes->watched, way);
        if (start == PROBE_REFUSED) {
            way->is_rare = false;
            way->judged_at = record->time;
        }
    }
    return way->is_rare && record->time < way->judged_at + VERDICT_LIFE;
}

static void forget_idle_ways(struct way_probes *probes, uint64_t time)
{
    VECTOR(struct map_entry) idle = {0};
    MAP_FOR_EACH(entry, &probes->ways) {
        const struct way *way = entry->value.pointer;
        if (way->asked_at + IDLE_WAY < time && !way->probe.hits_due)
            VECTOR_PUSH(&idle, *entry);
    }
    VECTOR_FOR_EACH(entry, &idle) {
        way_destroy(probes, entry->value.pointer);
        map_remove(&probes->ways, entry->key, entry->subkey);
    }
    VECTOR_FREE(&idle);
    probes->next_sweep = time + SECOND;
}

void way_probes_end_round(struct way_probes *probes, uint64_t time)
{
    size_t kept = 0;
    VECTOR_FOR_EACH(item, &probes->watched) {
        struct way *way = *item;
        if (way->probe.hits_due)
            way->checked_until = probes->pool->clock->now();
        probe_collect(probes->pool, &way->probe, time == UINT64_MAX);
        if (way->probe.hits_due)
            probes->watched.items[kept++] = way;
    }
    probes->watched.count = kept;
    if (time != UINT64_MAX && time >= probes->next_sweep)
        forget_idle_ways(probes, time);
}
