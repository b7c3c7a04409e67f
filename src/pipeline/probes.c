#include "pipeline/probes.h"

#include "pagesnoop/base/clock.h"
#include "pipeline/probe_history.h"

// A hit stands in only for a sample that is this near in time.
#define FARTHEST_HIT (250 * MILLISECOND)
// Hits are fetched ahead for as many samples as came in this long.
#define DEMAND_PERIOD (100 * MILLISECOND)
#define FIRST_PAUSE (500 * MILLISECOND)
#define LARGEST_PIECE MIB
#define IDLE_SITE (20 * SECOND)

enum {
    // An instruction is probed once it has lost two samples, and one in this many of the recent.
    NOTICEABLE_PART = 4000,
    RECENT_SAMPLES = 1 << 16,
    MOST_SITES = 1024,
    MOST_WAITING = 16384,
    MOST_PAUSE_DOUBLINGS = 5,
};

struct waiting_sample {
    struct sample sample;
    uint64_t time;
    uint32_t mapping; // the serial of the one that it shows itself, or 0
};

// One instruction in one thread: threads may run the same code on memory of their own.
struct probe_site {
    struct probe probe;
    uint64_t process_serial;
    struct tracked_process *process; // valid while samples wait
    const struct stream_event *event;
    VECTOR(struct waiting_sample) waiting;
    uint64_t sampled_at, served_at, demand_since;
    unsigned demand, earlier_demand;

    struct probe_history history;
    uint64_t paused_until;
    unsigned failures;
    bool is_active;
};

struct probes {
    struct probe_pool *pool;
    struct placer *placer;
    struct map sites;                   // by tid and ip
    VECTOR(struct probe_site *) active; // those with waiting samples or a breakpoint
    struct map lost_by_ip;
    uint64_t recent_samples, waiting, next_sweep;
};

struct probes *probes_create(struct probe_pool *pool, struct placer *placer)
{
    return xmemdup(&(struct probes){.pool = pool, .placer = placer}, sizeof(struct probes));
}

static void site_destroy(struct probes *probes, struct probe_site *site)
{
    probe_deinit(probes->pool, &site->probe);
    VECTOR_FREE(&site->waiting);
    free(site);
}

void probes_destroy(struct probes *probes)
{
    MAP_FOR_EACH(entry, &probes->sites)
        site_destroy(probes, entry->value.pointer);
    map_deinit(&probes->sites);
    map_deinit(&probes->lost_by_ip);
    VECTOR_FREE(&probes->active);
    free(probes);
}

// NULL if the instruction is not worth a breakpoint, or has no room.
static struct probe_site *find_site(struct probes *probes, uint32_t tid, uint64_t ip)
{
    uint64_t lost = ++map_slot(&probes->lost_by_ip, ip, 0)->number;
    struct probe_site *site = map_pointer(&probes->sites, tid, ip);
    if (site || lost < 2 || lost * NOTICEABLE_PART < probes->recent_samples ||
        probes->sites.count == MOST_SITES)
        return site;
    site = xmemdup(&(struct probe_site){.probe = {.tid = tid, .ip = ip}}, sizeof(*site));
    return map_slot(&probes->sites, tid, ip)->pointer = site;
}

bool probes_take(struct probes *probes, const struct stream_event *event,
                 const struct decode_request *request, struct tracked_process *process,
                 const struct sample *sample)
{
    probe_pool_earn(probes->pool);
    if (++probes->recent_samples == RECENT_SAMPLES) {
        map_deinit(&probes->lost_by_ip);
        probes->recent_samples = 0;
    }
    uint64_t time = request->record->time;
    struct probe_site *site =
        request->wants_probe ? find_site(probes, request->record->tid, sample->ip) : NULL;
    if (!site || time < site->paused_until || probes->waiting == MOST_WAITING)
        return false;
    if (site->process_serial != process->owner.serial) { // a new site, or a new owner of the tid
        if (site->is_active)
            return false;
        site->probe.records.size = site->history.added = 0;
    }
    site->process_serial = process->owner.serial;
    site->process = process;
    site->event = event;
    site->sampled_at = time;
    if (time > site->demand_since + DEMAND_PERIOD) {
        site->earlier_demand = time > site->demand_since + 2 * DEMAND_PERIOD ? 0 : site->demand;
        site->demand = 0;
        site->demand_since = time;
    }
    site->demand++;

    const struct mapping_range *shown =
        sample->accuracy == ACCURACY_MAPPING
            ? address_space_find(process->owner.space, sample->address)
            : NULL;
    // If no hit comes, its look is late. This one lets that see a change made during the wait.
    if (shown)
        request->view->page_size(request->view, sample->address);
    VECTOR_PUSH(&site->waiting,
                (struct waiting_sample){*sample, time, shown ? shown->mapping->serial : 0});
    process->waiting_samples++;
    probes->waiting++;
    if (!site->is_active)
        VECTOR_PUSH(&probes->active, site);
    return site->is_active = true;
}

static void pause_site(const struct probes *probes, struct probe_site *site)
{
    site->paused_until = probes->pool->clock->now() +
                         (FIRST_PAUSE << min_u64(site->failures++, MOST_PAUSE_DOUBLINGS));
}

static void add_hit(const struct decode_request *hit, const struct sample *seen, void *history)
{
    const struct mapping_range *range =
        seen->accuracy == ACCURACY_DECODED ? hit->view->find_range(hit->view, seen->address) : NULL;
    if (!range)
        return;
    uint64_t size = range->end - range->start;
    // A heap that comes in small pieces of one size is judged as one mapping.
    bool is_piece = size <= LARGEST_PIECE && !range->mapping->has_file;
    probe_history_add(
        history,
        (struct probe_hit){.address = seen->address,
                           .time = hit->record->time,
                           .mapping = range->mapping->serial,
                           .group = is_piece ? -(uint32_t)size : range->mapping->serial,
                           .page_shift = log2_u64(hit->view->page_size(hit->view, seen->address))});
}

// Returns the time at which the sample's new address was in use, or 0 if it has none.
static uint64_t stand_in(struct probe_site *site, struct waiting_sample *waiting)
{
    const struct probe_hit *hit =
        probe_history_take(&site->history, waiting->mapping, waiting->time - FARTHEST_HIT);
    const struct mapping_range *range =
        hit ? address_space_find(site->process->owner.space, hit->address) : NULL;
    if (!range || (uint32_t)range->mapping->serial != hit->mapping ||
        hit->time > waiting->time + FARTHEST_HIT)
        return 0;
    struct sample *sample = &waiting->sample;
    sample->address = hit->address;
    sample->accuracy = ACCURACY_INFERRED;
    sample->cause = CAUSE_NONE;
    sample->probed = true;
    site->failures = 0;
    site->served_at = waiting->time;
    return hit->time;
}

// Samples that are older than `give_up` go on without an address.
static void serve(struct probes *probes, struct probe_site *site, uint64_t give_up)
{
    if (!site->waiting.count)
        return;
    tracked_process_run(site->process, site->probe.tid);
    probe_decode(probes->pool, &site->probe, site->event,
                 process_view_of(&probes->placer->view, site->process), add_hit, &site->history);
    bool can_judge = site->history.added >= FEWEST_PROBES_TO_JUDGE, agrees = false,
         is_useless = false;
    uint64_t judged = UINT64_MAX;
    size_t kept = 0;
    VECTOR_FOR_EACH(waiting, &site->waiting) {
        if (can_judge && judged != waiting->mapping)
            agrees = probe_history_agrees(&site->history, judged = waiting->mapping);
        uint64_t seen_at = agrees ? stand_in(site, waiting) : 0;
        // A verdict against it is final once a whole probe has come after the sample.
        bool refused =
            can_judge && !agrees && !site->probe.hits_due && site->probe.set_at > waiting->time;
        // Its samples in other mappings may still be served.
        is_useless |= refused && waiting->time > site->served_at + FIRST_PAUSE;
        if (!seen_at && !refused && waiting->time >= give_up) {
            site->waiting.items[kept++] = *waiting;
            continue;
        }
        placer_add(probes->placer, site->process, &waiting->sample, 0,
                   max_u64(waiting->time, seen_at));
        site->process->waiting_samples--;
        probes->waiting--;
    }
    site->waiting.count = kept;
    if (is_useless)
        pause_site(probes, site);
}

static void fetch_hits(struct probes *probes, struct probe_site *site)
{
    uint64_t now = probes->pool->clock->now();
    // One sample is no reason to expect another.
    size_t expected = max_u64(max_u64(site->demand, site->earlier_demand), 1) - 1;
    size_t unused = probe_history_unused(&site->history, now - FARTHEST_HIT + DEMAND_PERIOD);
    if (site->probe.hits_due || now < site->paused_until ||
        (!site->waiting.count && 2 * unused >= expected))
        return;
    size_t least = FEWEST_PROBES_TO_JUDGE - min_u64(site->history.added, FEWEST_PROBES_TO_JUDGE);
    if (probe_start(probes->pool, &site->probe, least, site->waiting.count + expected) ==
        PROBE_REFUSED) {
        pause_site(probes, site);
        serve(probes, site, UINT64_MAX);
    }
}

static void forget_idle_sites(struct probes *probes, uint64_t time)
{
    // A full table makes room sooner.
    uint64_t idle_time = probes->sites.count == MOST_SITES ? SECOND : IDLE_SITE;
    VECTOR(struct probe_site *) idle = {0};
    MAP_FOR_EACH(entry, &probes->sites) {
        struct probe_site *site = entry->value.pointer;
        if (!site->is_active && max_u64(site->sampled_at, site->paused_until) + idle_time < time)
            VECTOR_PUSH(&idle, site);
    }
    VECTOR_FOR_EACH(site, &idle) {
        map_remove(&probes->sites, (*site)->probe.tid, (*site)->probe.ip);
        site_destroy(probes, *site);
    }
    VECTOR_FREE(&idle);
    probes->next_sweep = time + SECOND;
}

DEFINE_ORDER(most_waiting_first, struct probe_site *,
             COMPARE((*b)->waiting.count, (*a)->waiting.count))

void probes_end_round(struct probes *probes, uint64_t time)
{
    size_t kept = 0;
    bool last = time == UINT64_MAX;
    VECTOR_FOR_EACH(item, &probes->active) {
        probe_collect(probes->pool, &(*item)->probe, last);
        serve(probes, *item, last ? time : time - FARTHEST_HIT);
    }
    VECTOR_SORT(&probes->active, most_waiting_first);
    VECTOR_FOR_EACH(item, &probes->active) {
        struct probe_site *site = *item;
        if (!last && time < site->sampled_at + FARTHEST_HIT)
            fetch_hits(probes, site);
        site->is_active = site->waiting.count || site->probe.hits_due;
        if (site->is_active)
            probes->active.items[kept++] = site;
    }
    probes->active.count = kept;
    if (!last && time >= probes->next_sweep)
        forget_idle_sites(probes, time);
}

void probes_end_thread(struct probes *probes, uint32_t tid)
{
    VECTOR_FOR_EACH(site, &probes->active) {
        if ((*site)->probe.tid != tid)
            continue;
        probe_collect(probes->pool, &(*site)->probe, true);
        serve(probes, *site, UINT64_MAX);
        (*site)->demand = (*site)->earlier_demand = 0;
    }
}

uint64_t probes_oldest(const struct probes *probes)
{
    uint64_t oldest = UINT64_MAX;
    VECTOR_FOR_EACH(site, &probes->active)
        if ((*site)->waiting.count)
            oldest = min_u64(oldest, (*site)->waiting.items[0].time);
    return oldest;
}
