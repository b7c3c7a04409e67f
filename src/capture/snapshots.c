#include "capture/snapshots.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/host/settings.h"
#include "pagesnoop/pages/memory_scan.h"

#include <pthread.h>
#include <string.h>

// The thread earns CPU time at this share of the clock, and starts with a little in hand.
#define TIME_SHARE 1000
#define FIRST_CREDIT (40 * MILLISECOND)
#define MOST_CREDIT (100 * MILLISECOND)
// A process that has grown much is worth going into debt for: it may exit at any moment.
#define MOST_DEBT (100 * MILLISECOND)
#define FINISH_TIME (100 * MILLISECOND)
#define CHEAP_SCAN (5 * MILLISECOND)
#define LEAST_PAUSE (20 * MILLISECOND)
#define MOST_PAUSE (500 * MILLISECOND)
#define SETTINGS_INTERVAL (10 * SECOND)
#define ZERO_READS 2048

struct watched {
    uint64_t process;
    pid_t pid;
    uint64_t first_seen, last_sampled;
    uint64_t sightings;
    uint64_t next_check;
    uint64_t scanned, cost;     // when it last was, or 0, and the CPU time that it took
    struct footprint footprint; // as it was then
    struct map sent;            // the (kind, hash) of each fact of the last scan
};

struct finding {
    uint64_t time; // when the reading ended
    struct memory_scan scan;
};

struct snapshots {
    uint64_t start_time;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
    bool running, stopping;
    _Atomic uint64_t deadline; // for all reading, once the capture has ended
    struct map watched;        // process id to struct watched
    VECTOR(struct finding) findings;

    struct memory_scanner *scanner; // the thread's, and after it the finish's
    struct settings settings;       // as last published; the worker's
    uint64_t settings_due;
};

struct snapshots *snapshots_create(uint64_t start_time)
{
    struct snapshots *snapshots = xcalloc(1, sizeof(*snapshots));
    snapshots->start_time = start_time;
    snapshots->deadline = UINT64_MAX;
    pthread_mutex_init(&snapshots->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&snapshots->wake, &attributes);
    pthread_condattr_destroy(&attributes);
    return snapshots;
}

static void stop_thread(struct snapshots *snapshots, uint64_t deadline)
{
    snapshots->deadline = deadline;
    pthread_mutex_lock(&snapshots->lock);
    snapshots->stopping = true;
    pthread_cond_signal(&snapshots->wake);
    pthread_mutex_unlock(&snapshots->lock);
    if (snapshots->running)
        pthread_join(snapshots->thread, NULL);
    snapshots->running = false;
}

static void watched_destroy(struct watched *watched)
{
    if (watched)
        map_deinit(&watched->sent);
    free(watched);
}

void snapshots_destroy(struct snapshots *snapshots)
{
    if (!snapshots)
        return;
    stop_thread(snapshots, 0);
    MAP_FOR_EACH(entry, &snapshots->watched)
        watched_destroy(entry->value.pointer);
    map_deinit(&snapshots->watched);
    VECTOR_FOR_EACH(finding, &snapshots->findings)
        memory_scan_deinit(&finding->scan);
    VECTOR_FREE(&snapshots->findings);
    memory_scanner_destroy(snapshots->scanner);
    settings_deinit(&snapshots->settings);
    pthread_cond_destroy(&snapshots->wake);
    pthread_mutex_destroy(&snapshots->lock);
    free(snapshots);
}

static uint64_t stream_time(const struct snapshots *snapshots, uint64_t time)
{
    return time - min_u64(time, snapshots->start_time);
}

static bool differs_by(uint64_t a, uint64_t b, uint64_t parts)
{
    uint64_t change = max_u64(a, b) - min_u64(a, b);
    return change >= MIB && change > min_u64(a, b) / parts;
}

enum urgency {
    ONLY_URGENT,
    WITH_ROUTINE,
    LAST_LOOK
};

static bool deserves_scan(const struct watched *watched, enum urgency urgency)
{
    struct footprint now;
    if (!watched->scanned || (urgency == LAST_LOOK && watched->cost < CHEAP_SCAN))
        return true;
    if (!footprint_read(watched->pid, &now))
        return false;
    uint64_t age = clock_now() - watched->scanned;
    uint64_t parts = urgency == ONLY_URGENT ? 2 : 16;
    uint64_t watched_for = watched->scanned - watched->first_seen;
    // A look at a starting program may have come just before it had filled its memory.
    bool was_early = watched_for < SECOND && urgency != ONLY_URGENT;
    if ((was_early && now.resident != watched->footprint.resident) ||
        differs_by(now.resident, watched->footprint.resident, parts) ||
        differs_by(now.mapped, watched->footprint.mapped, parts) ||
        now.thp_switch != watched->footprint.thp_switch)
        return urgency == LAST_LOOK || age > 20 * watched->cost;
    // Advice flags and collapses leave no trace in the footprint.
    uint64_t interval = min_u64(max_u64(watched_for, SECOND / 4), 30 * SECOND);
    return urgency != ONLY_URGENT && age > max_u64(interval, TIME_SHARE * watched->cost);
}

// Called with the lock held, which it lets go of meanwhile.
static void examine(struct snapshots *snapshots, struct watched *watched, enum urgency urgency)
{
    uint64_t now = clock_now();
    // Many processes share the rate of one, or their checks would use up the credit.
    uint64_t pause =
        min_u64((now - watched->first_seen) / 8, MOST_PAUSE * snapshots->watched.count);
    watched->next_check = now + max_u64(pause, LEAST_PAUSE);
    struct watched copy = *watched;
    pthread_mutex_unlock(&snapshots->lock);

    struct finding finding = {0};
    AUTO_ERROR struct error *error = NULL;
    bool due = deserves_scan(&copy, urgency);
    uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    if (due) {
        if (!snapshots->scanner)
            snapshots->scanner = memory_scanner_create();
        struct memory_scan_request request = {copy.pid, copy.process, stream_time(snapshots, now),
                                              .zero_reads = ZERO_READS,
                                              .deadline = &snapshots->deadline};
        error = memory_scan_take(snapshots->scanner, &request, &finding.scan);
        finding.time = clock_now();
    }
    uint64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;

    pthread_mutex_lock(&snapshots->lock);
    watched = map_pointer(&snapshots->watched, copy.process, 0);
    if (due && watched) {
        watched->scanned = finding.time;
        watched->cost = cost;
        watched->footprint = finding.scan.footprint;
    }
    if (due && watched && !error)
        VECTOR_PUSH(&snapshots->findings, finding);
    else
        memory_scan_deinit(&finding.scan);
}

// Those never read come first, the most often sampled of them first; then the longest unchecked.
static bool comes_before(const struct watched *a, const struct watched *b)
{
    if (!a->scanned != !b->scanned)
        return !a->scanned;
    if (!a->scanned && a->sightings != b->sightings)
        return a->sightings > b->sightings;
    return a->next_check < b->next_check;
}

// A process that is no longer sampled needs no newer snapshot.
static struct watched *next_to_examine(const struct snapshots *snapshots, uint64_t due_by)
{
    struct watched *best = NULL;
    MAP_FOR_EACH(entry, &snapshots->watched) {
        struct watched *watched = entry->value.pointer;
        bool idle = watched->scanned > watched->last_sampled + 2 * SECOND;
        if (!idle && watched->next_check <= due_by && (!best || comes_before(watched, best)))
            best = watched;
    }
    return best;
}

static void sleep_until(struct snapshots *snapshots, uint64_t time)
{
    struct timespec until = {.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
    pthread_cond_timedwait(&snapshots->wake, &snapshots->lock, &until);
}

static void *run(void *argument)
{
    struct snapshots *snapshots = argument;
    pthread_setname_np(pthread_self(), "snapshots");
    // The first credit is a head start, since the machine may not have been up for that long.
    const uint64_t head_start = FIRST_CREDIT * TIME_SHARE;
    struct rate_limiter limiter = {clock_now()};
    uint64_t charged = 0;
    pthread_mutex_lock(&snapshots->lock);
    while (!snapshots->stopping) {
        uint64_t now = clock_now();
        uint64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID);
        rate_limiter_charge(&limiter, now + head_start, (used - charged) * TIME_SHARE,
                            MOST_CREDIT * TIME_SHARE);
        charged = used;
        int64_t credit = (int64_t)(now + head_start - limiter.ready_at) / TIME_SHARE;
        struct watched *watched = next_to_examine(snapshots, UINT64_MAX);
        // Debt is for following a few large processes, not for reading hundreds.
        bool may_borrow = watched && (watched->scanned || watched->sightings > 1);
        if (!watched || credit < (may_borrow ? -(int64_t)MOST_DEBT : 0))
            sleep_until(snapshots, now + MOST_PAUSE);
        else if (watched->next_check > now)
            sleep_until(snapshots, watched->next_check);
        else
            examine(snapshots, watched, credit > 0 ? WITH_ROUTINE : ONLY_URGENT);
    }
    pthread_mutex_unlock(&snapshots->lock);
    return NULL;
}

void snapshots_watch(struct snapshots *snapshots, uint64_t process, pid_t pid, pid_t tid)
{
    pthread_mutex_lock(&snapshots->lock);
    union map_value *slot = map_slot(&snapshots->watched, process, 0);
    if (!slot->pointer) {
        struct watched fresh = {.process = process, .pid = pid ? pid : tid};
        fresh.first_seen = clock_now();
        slot->pointer = xmemdup(&fresh, sizeof(fresh));
        pthread_cond_signal(&snapshots->wake);
    }
    struct watched *watched = slot->pointer;
    watched->sightings++;
    watched->last_sampled = clock_now();
    // If no thread can be had, the finish still takes one look.
    if (!snapshots->running && !snapshots->stopping)
        snapshots->running = !pthread_create(&snapshots->thread, NULL, run, snapshots);
    pthread_mutex_unlock(&snapshots->lock);
}

void snapshots_forget(struct snapshots *snapshots, uint64_t process, uint64_t time)
{
    pthread_mutex_lock(&snapshots->lock);
    watched_destroy(map_pointer(&snapshots->watched, process, 0));
    map_remove(&snapshots->watched, process, 0);
    size_t kept = 0;
    VECTOR_FOR_EACH(finding, &snapshots->findings) {
        if (finding->scan.process->process == process && finding->time > time)
            memory_scan_deinit(&finding->scan);
        else
            snapshots->findings.items[kept++] = *finding;
    }
    snapshots->findings.count = kept;
    pthread_mutex_unlock(&snapshots->lock);
}

struct delivery {
    struct snapshots *snapshots;
    struct publisher *publisher;
    uint64_t time;
    struct map before, now; // as `sent`
};

// Of every field but the time, which comes first.
static uint64_t hash_fact(enum fact_kind kind, const void *fact)
{
    const struct fact_schema *schema = fact_schema(kind);
    uint64_t hash = 0;
    for (size_t i = 1; i < schema->field_count; i++) {
        const void *field = (const char *)fact + schema->fields[i].offset;
        if (schema->fields[i].type == FIELD_STRING)
            hash ^= hash_bytes(*(const char *const *)field, strlen(*(const char *const *)field));
        else if (schema->fields[i].type == FIELD_OPTIONAL)
            hash ^= ((const struct optional *)field)->value;
        else
            hash ^= *(const uint64_t *)field;
        hash = hash_u64(hash + i);
    }
    return hash;
}

static void publish_if_changed(enum fact_kind kind, void *fact, void *context)
{
    struct delivery *delivery = context;
    uint64_t hash = hash_fact(kind, fact);
    map_slot(&delivery->now, kind, hash);
    if (!map_find(&delivery->before, kind, hash))
        publish_fact(delivery->publisher, kind, fact);
}

static void publish_setting(const struct setting *setting, void *context)
{
    struct delivery *delivery = context;
    struct setting timed = {delivery->time, setting->name, setting->value};
    if (settings_set(&delivery->snapshots->settings, setting->name, setting->value))
        publish_fact(delivery->publisher, FACT_SETTING, &timed);
}

static void publish_settings(struct snapshots *snapshots, struct publisher *publisher)
{
    uint64_t now = clock_now();
    struct delivery delivery = {snapshots, publisher, .time = stream_time(snapshots, now)};
    thp_settings_visit("", publish_setting, &delivery);
    snapshots->settings_due = now + SETTINGS_INTERVAL;
}

static bool take_finding(struct snapshots *snapshots, uint64_t time, struct finding *finding,
                         struct watched **watched)
{
    pthread_mutex_lock(&snapshots->lock);
    bool found = snapshots->findings.count && snapshots->findings.items[0].time <= time;
    if (found) {
        *finding = snapshots->findings.items[0];
        memmove(snapshots->findings.items, snapshots->findings.items + 1,
                --snapshots->findings.count * sizeof(*finding));
        *watched = map_pointer(&snapshots->watched, finding->scan.process->process, 0);
    }
    pthread_mutex_unlock(&snapshots->lock);
    return found;
}

void snapshots_publish(struct snapshots *snapshots, struct publisher *publisher, uint64_t time)
{
    if (clock_now() >= snapshots->settings_due)
        publish_settings(snapshots, publisher);
    struct finding finding;
    struct watched *watched = NULL;
    while (take_finding(snapshots, time, &finding, &watched)) {
        struct delivery delivery = {snapshots, publisher, .time = 0};
        if (watched)
            delivery.before = watched->sent;
        memory_scan_visit(&finding.scan, publish_if_changed, &delivery);
        map_deinit(&delivery.before);
        pthread_mutex_lock(&snapshots->lock);
        if (watched)
            watched->sent = delivery.now;
        else
            map_deinit(&delivery.now);
        pthread_mutex_unlock(&snapshots->lock);
        memory_scan_deinit(&finding.scan);
    }
}

void snapshots_finish(struct snapshots *snapshots, struct publisher *publisher)
{
    uint64_t deadline = clock_now() + FINISH_TIME;
    stop_thread(snapshots, deadline);
    pthread_mutex_lock(&snapshots->lock);
    MAP_FOR_EACH(entry, &snapshots->watched)
        ((struct watched *)entry->value.pointer)->next_check = 0;
    for (struct watched *next; clock_now() < deadline && (next = next_to_examine(snapshots, 0));)
        examine(snapshots, next, LAST_LOOK);
    pthread_mutex_unlock(&snapshots->lock);
    snapshots->settings_due = 0;
    snapshots_publish(snapshots, publisher, UINT64_MAX);
}
