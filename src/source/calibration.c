#include "pagesnoop/source/calibration.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/perf/ring.h"
#include "source/planning.h"

#include <math.h>
#include <sched.h>
#include <string.h>

#define PERIOD (200 * MICROSECOND)
#define LONGEST_RUN (400 * MILLISECOND)
#define CLEAR_SHARE 0.75

enum {
    RING_PAGES = 4,
    ENOUGH_SAMPLES = 100,
    FEWEST_SAMPLES = 30,
    LINKS = 1024 * CHASE_UNROLLING,
    LINK_SPACING = 512, // beyond the lines that a core fetches together
};

static unsigned samples_in_loop(const struct chase_counts *counts)
{
    return counts->at[CHASE_AT_LOAD] + counts->at[CHASE_AFTER_LOAD] + counts->at[CHASE_ELSEWHERE];
}

static double share_at(const struct chase_counts *counts, enum chase_place place)
{
    return counts->at[place] / fmax(samples_in_loop(counts), 1);
}

// CHASE_ELSEWHERE if neither place has enough.
static enum chase_place usual_place(const struct chase_counts *counts)
{
    for (enum chase_place place = CHASE_AT_LOAD; place <= CHASE_AFTER_LOAD; place++)
        if (samples_in_loop(counts) >= FEWEST_SAMPLES && share_at(counts, place) >= CLEAR_SHARE)
            return place;
    return CHASE_ELSEWHERE;
}

struct calibration calibration_judge(const struct chase_counts *kinds, size_t count)
{
    enum chase_place place = usual_place(&kinds[0]);
    struct chase_counts all = {0};
    bool kinds_differ = false;
    for (size_t i = 0; i < count; i++) {
        kinds_differ |= usual_place(&kinds[i]) != place;
        for (size_t j = 0; j < CHASE_PLACE_COUNT; j++)
            all.at[j] += kinds[i].at[j];
    }
    struct calibration result = {.is_clear = !kinds_differ && place != CHASE_ELSEWHERE};
    result.landing = result.is_clear && place == CHASE_AT_LOAD ? LANDING_AT : LANDING_AFTER;
    const char *verdict = kinds_differ ? "samples land differently on this machine's kinds of core"
                          : !result.is_clear       ? "it is unclear where samples land"
                          : place == CHASE_AT_LOAD ? "samples land at a stalled load"
                                                   : "samples land after a stalled load";
    (void)snprintf(result.text, sizeof(result.text),
                   "%s (of %u in a pointer chase, %.0f%% at a load and %.0f%% just after one)",
                   verdict, samples_in_loop(&all), 100 * share_at(&all, CHASE_AT_LOAD),
                   100 * share_at(&all, CHASE_AFTER_LOAD));
    return result;
}

// The chain starts at the first link, and takes the others in an order that looks random.
static char *chain_create(void)
{
    uint16_t order[LINKS] = {0};
    for (size_t i = 1; i < LINKS; i++) {
        size_t other = 1 + hash_u64(i) % i;
        order[i] = order[other];
        order[other] = i;
    }
    char *links = xcalloc(LINKS, LINK_SPACING);
    for (size_t i = 0; i + 1 < LINKS; i++) {
        char *next = links + (size_t)order[i + 1] * LINK_SPACING;
        memcpy(links + (size_t)order[i] * LINK_SPACING, &next, sizeof(next));
    }
    return links;
}

static void count_samples(const struct chase *chase, const struct perf_event_attr *attr,
                          struct ring *ring, struct chase_counts *counts)
{
    AUTO_BUFFER struct buffer records = {0};
    ring_drain(ring, &records);
    struct cursor in = cursor_over(records.bytes, records.size);
    for (struct perf_record record; perf_record_next(attr, &in, &record);)
        if (record.type == PERF_RECORD_SAMPLE)
            counts->at[chase->place_of(record.sample.ip)]++;
}

static struct error *sample_chase(const struct chase *chase, struct chase_counts *counts)
{
    struct planned_event event = {.description.name = "cpu-clock"};
    perf_attr_init(&event.attr, SCOPE_TASK);
    event.attr.type = PERF_TYPE_SOFTWARE;
    event.attr.config = PERF_COUNT_SW_CPU_CLOCK;
    event.attr.sample_type |= PERF_SAMPLE_IP;
    event.attr.sample_period = PERIOD;
    event.attr.inherit = event.attr.disabled = 0;

    AUTO_FREE char *links = chain_create();
    AUTO(event_fds_close) struct event_fds fds;
    AUTO(ring_unmap) struct ring ring = {0};
    int errnum = planned_event_open(&event, &(struct perf_target){.cpu = -1}, &fds);
    TRY(planned_event_error(&event, SCOPE_TASK, errnum));
    TRY(ring_map(&ring, fds.event, RING_PAGES));
    uint64_t deadline = clock_read(CLOCK_THREAD_CPUTIME_ID) + LONGEST_RUN;
    while (samples_in_loop(counts) < ENOUGH_SAMPLES &&
           clock_read(CLOCK_THREAD_CPUTIME_ID) < deadline) {
        for (size_t i = 0; i < LINKS; i++)
            chase->evict(links + i * LINK_SPACING);
        chase->run(links);
        count_samples(chase, &event.attr, &ring, counts);
    }
    return NULL;
}

// The same for cores of one design, and 0 where the kernel does not tell.
static uint64_t kind_of_core(int cpu)
{
    AUTO_FREE char *path =
        xasprintf("/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
    AUTO_FREE char *text = file_read_trimmed(AT_FDCWD, path);
    return text ? strtoull(text, NULL, 16) : 0;
}

struct error *calibration_measure(const struct chase *chase, struct calibration *result)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        CPU_ZERO(&allowed);
    AUTO(map_deinit) struct map seen = {0};
    AUTO_FREE cpu_set_t *kinds = xcalloc(CPU_COUNT(&allowed) + 1, sizeof(*kinds));
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        union map_value *position = map_slot(&seen, kind_of_core(cpu), 0);
        position->number = position->number ?: seen.count;
        CPU_SET(cpu, &kinds[position->number - 1]);
    }

    size_t count = max_u64(seen.count, 1);
    AUTO_FREE struct chase_counts *counts = xcalloc(count, sizeof(*counts));
    struct error *error = NULL;
    // A kind that cannot be reached has no samples, and so leaves the outcome unclear.
    for (size_t i = 0; !error && i < count; i++)
        if (count == 1 || !sched_setaffinity(0, sizeof(allowed), &kinds[i]))
            error = sample_chase(chase, &counts[i]);
    if (count > 1)
        sched_setaffinity(0, sizeof(allowed), &allowed);
    *result = calibration_judge(counts, count);
    return error;
}
