#include "pagesnoop/tally/contention.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/query/memory_space.h"
#include "pagesnoop/query/sharers.h"

#include <inttypes.h>
#include <string.h>

#define COLUMNS                                                                    \
    (MEMORY_SPACE_COLUMNS | SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) | \
     SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_CPU) | SAMPLE_BIT(SAMPLE_OP) |    \
     SAMPLE_BIT(SAMPLE_SITE) | SAMPLE_BIT(SAMPLE_LATENCY) | SAMPLE_BIT(SAMPLE_SNOOP))
#define MOST_EVENTS ARRAY_SIZE(((struct contention *)0)->events)

enum {
    SLOTS = 1024,
    LONGEST_LINE = 256,
    LEAD_TO_WATCH = 4, // samples by which a line must lead in its slot to be looked into
    USER_SLOTS = 64,
    HIT_CYCLES = 4,
    // Microseconds between two samples of a thread that did not pause:
    HARDWARE_GAP = 2000,
    BURST_GAP = 135,
    LEAST_EVIDENCE = 5, // samples, which must also be a hundredth of the line's
    LEAST_PERCENT = 10,
    MOST_PLACES = 3,
};

// A majority vote in constant space: a value that most votes went to is the one left.
struct vote {
    uint64_t value, lead;
};

// One offset in a line.
struct place {
    uint64_t samples, stores;
    uint64_t overlaps, clashes; // with another thread anywhere in the line, and at this offset
    struct vote site, variable;
};

struct user {
    uint64_t thread, time, cpu, offset; // of its latest sample
    bool stores;
};

struct line {
    uint64_t mapping;
    double costs[MOST_EVENTS];
    struct place total;
    uint64_t modified; // loads that found it changed in another cache
    struct user users[USER_SLOTS], latest;
    struct sharers overlapping;
    struct place places[];
};

struct line_slot {
    struct vote vote; // among the lines that hash to it
    struct line *line;
};

static bool cast_vote(struct vote *vote, uint64_t value)
{
    if (!vote->lead)
        vote->value = value;
    vote->lead += vote->value == value ? 1 : -1;
    return vote->value == value;
}

static void line_destroy(struct line *line)
{
    if (line)
        sharers_deinit(&line->overlapping);
    free(line);
}

static uint64_t longest_gap(const struct catalog *catalog, const struct sample *sample)
{
    const struct event *event = catalog_event(catalog, sample->event);
    if (event->meaning != MEANING_CPU_TIME)
        return HARDWARE_GAP;
    // In a burst, a period also stands for the time in which the timer was off.
    bool is_in_burst =
        catalog->duty.bursts && event->frequency && sample->period != SECOND / event->frequency;
    return is_in_burst ? BURST_GAP : sample->period / MICROSECOND * 9 / 8;
}

// Threads that take turns, as under one big lock, share a line without fighting over it. So the
// evidence is a sample from another CPU between two that a thread took without a break.
static bool overlaps(const struct user *before, const struct user *other, const struct user *now,
                     uint64_t gap)
{
    return before->thread == now->thread && other->thread != now->thread &&
           other->cpu != now->cpu && other->cpu != before->cpu && before->time <= other->time &&
           other->time <= now->time && now->time - before->time <= gap;
}

static void add_to_line(struct line *line, const struct catalog *catalog,
                        const struct sample *sample, uint64_t offset)
{
    struct place *place = &line->places[offset];
    bool stores = sample->op == OP_STORE;
    place->samples++, line->total.samples++;
    place->stores += stores, line->total.stores += stores;
    line->modified += sample->snoop == SNOOP_MODIFIED;
    line->mapping = sample->mapping;
    cast_vote(&place->site, sample->site);
    cast_vote(&place->variable, sample->variable);

    struct user *user = &line->users[sample->thread % USER_SLOTS];
    struct user now = {sample->thread, sample->time, sample->cpu, offset,
                       stores || (user->thread == sample->thread && user->stores)};
    if (overlaps(user, &line->latest, &now, longest_gap(catalog, sample))) {
        place->overlaps++, line->total.overlaps++;
        place->clashes += line->latest.offset == offset;
        for (int i = 0; i < 2; i++) {
            const struct user *each = i ? &now : &line->latest;
            const struct thread *thread = catalog_thread(catalog, each->thread);
            if (thread)
                sharers_add(&line->overlapping, thread->tid, each->stores);
        }
    }
    *user = line->latest = now;
}

static struct error *add_samples(struct tally *tally, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    struct contention *contention = CONTAINER_OF(tally, struct contention, tally);
    const struct catalog *catalog = contention->catalog;
    uint64_t size = catalog->header->cacheline_size;
    if (catalog->header->is_of_code || !is_power_of_two(size) || size > LONGEST_LINE)
        return NULL;
    if (!contention->slots && catalog->last_id[FACT_THREAD] > 1)
        contention->slots = xcalloc(SLOTS, sizeof(*contention->slots));
    uint64_t *const *columns = batch->columns;
    struct memory_space memory = {0};
    for (const uint32_t *i = selected; i < selected + count; i++) {
        uint64_t event = columns[SAMPLE_EVENT][*i];
        if (event >= MOST_EVENTS)
            continue;
        // Hardware counts accesses, of which the slow ones take the time.
        double cost =
            batch_weight(batch, *i) * (double)max_u64(columns[SAMPLE_LATENCY][*i], HIT_CYCLES);
        contention->events[event].samples++;
        contention->events[event].cost += cost;
        if (!contention->slots || columns[SAMPLE_CAUSE][*i] != CAUSE_NONE)
            continue;
        memory_space_update(&memory, catalog, batch, *i);
        uint64_t position = columns[SAMPLE_ADDRESS][*i] + memory.bias;
        uint64_t name = hash_u64(align_down(position, size) + hash_u64(memory.space));
        struct line_slot *slot = &contention->slots[name % SLOTS];
        if (slot->line && !slot->vote.lead && slot->vote.value != name)
            line_destroy(TAKE(slot->line));
        if (!cast_vote(&slot->vote, name) || (!slot->line && slot->vote.lead < LEAD_TO_WATCH))
            continue;
        if (!slot->line)
            slot->line = xcalloc(1, sizeof(struct line) + size * sizeof(struct place));
        slot->line->costs[event] += cost;
        struct sample sample = batch_sample(batch, *i);
        add_to_line(slot->line, catalog, &sample, position & (size - 1));
    }
    return NULL;
}

static void keep_mappings(struct tally *tally, struct sweep *sweep)
{
    const struct contention *contention = CONTAINER_OF(tally, struct contention, tally);
    for (size_t i = 0; contention->slots && i < SLOTS; i++)
        if (contention->slots[i].line)
            sweep_keep(sweep, FACT_MAPPING, contention->slots[i].line->mapping);
}

void contention_init(struct contention *contention, struct collector *collector)
{
    *contention = (struct contention){{COLUMNS, .selected = add_samples, .sweep = keep_mappings},
                                      .catalog = &collector->catalog};
    collector_add_tally(collector, &contention->tally);
}

void contention_deinit(struct contention *contention)
{
    for (size_t i = 0; contention->slots && i < SLOTS; i++)
        line_destroy(contention->slots[i].line);
    free(contention->slots);
}

static bool is_evident(uint64_t part, uint64_t whole)
{
    return part >= LEAST_EVIDENCE && part >= whole / 100;
}

static bool has_stores(const struct line *line)
{
    return line->overlapping.writers && is_evident(line->total.stores, line->total.samples);
}

static bool is_contended(const struct line *line)
{
    return line && is_evident(line->total.overlaps, line->total.samples) &&
           (has_stores(line) || is_evident(line->modified, line->total.samples));
}

static bool is_shared(const struct place *place)
{
    return place->clashes > 1 && place->clashes >= place->overlaps / 50;
}

enum sharing {
    SHARING_FALSE,
    SHARING_TRUE,
    SHARING_UNKNOWN // threads load one value, and it is not known what the stores hit
};

static enum sharing sharing_of(const struct line *line, size_t size)
{
    struct place shared = {0};
    for (const struct place *place = line->places; place < line->places + size; place++) {
        shared.samples += is_shared(place) ? place->samples : 0;
        shared.stores += is_shared(place) ? place->stores : 0;
    }
    if (!has_stores(line))
        return shared.samples > line->total.samples / 10 ? SHARING_UNKNOWN : SHARING_FALSE;
    return shared.stores > line->total.stores / 2 ? SHARING_TRUE : SHARING_FALSE;
}

// The busiest offsets, in their order, by their fields or else their variables.
static void append_places(struct buffer *text, const struct catalog *catalog,
                          const struct line *line)
{
    const struct place *end = line->places + catalog->header->cacheline_size;
    size_t shown = 0, left_out = 0;
    for (const struct place *place = line->places; place < end; place++) {
        if (!place->samples ||
            (place->samples < line->total.samples / 50 && place->stores <= line->total.stores / 10))
            continue;
        size_t busier = 0;
        for (const struct place *other = line->places; other < end; other++)
            busier += other->samples > place->samples;
        if (busier >= MOST_PLACES || shown == MOST_PLACES) {
            left_out++;
            continue;
        }
        const struct site *site = catalog_site(catalog, place->site.value);
        const struct symbol *variable = catalog_symbol(catalog, place->variable.value);
        const char *name = site && site->type && strchr(site->field, '.') ? site->field
                           : variable                                     ? variable->name
                                                                          : "";
        buffer_printf(text, "%s%s%s+%td", shown++ ? ", " : " (", name, *name ? " at " : "",
                      place - line->places);
    }
    buffer_printf(text, "%s%s", shown && left_out ? ", ..." : "", shown ? ")" : "");
}

static size_t commonest_event(const struct contention *contention)
{
    size_t commonest = 0;
    for (size_t id = 1; id < MOST_EVENTS; id++)
        if (contention->events[id].samples > contention->events[commonest].samples &&
            event_has_huge_share(catalog_event(contention->catalog, id)))
            commonest = id;
    return commonest;
}

char *contention_describe(const struct contention *contention)
{
    size_t event = contention->slots ? commonest_event(contention) : 0, count = 0;
    const struct line *hottest = NULL;
    double percent = 0;
    for (size_t i = 0; event && i < SLOTS; i++) {
        const struct line *line = contention->slots[i].line;
        double own = line ? 100 * line->costs[event] / contention->events[event].cost : 0;
        if (own < 1 || !is_contended(line))
            continue;
        percent += own;
        count++;
        hottest = hottest && hottest->costs[event] > line->costs[event] ? hottest : line;
    }
    if (!hottest || percent < LEAST_PERCENT)
        return NULL;
    static const char *const kinds[] = {"false sharing", "a contended value", "contention"};
    static const char *const cures[] = {"pad them apart", "let fewer threads write it",
                                        "'record --op both' shows what is written"};
    const struct catalog *catalog = contention->catalog;
    enum sharing sharing = sharing_of(hottest, catalog->header->cacheline_size);
    const struct mapping *mapping = catalog_mapping(catalog, hottest->mapping);
    AUTO_FREE char *label = mapping ? mapping_label(mapping) : NULL;
    struct buffer text = {0};
    buffer_printf(&text, "%s takes %.0f%% of the access time", kinds[sharing], percent);
    if (count > 1)
        buffer_printf(&text, ", in %zu cache lines", count);
    buffer_printf(&text, ": %" PRIu32 " threads use one %sline%s%s", hottest->overlapping.threads,
                  count > 1 ? "" : "cache ", label ? " of " : "",
                  label ? path_basename(label) : "");
    append_places(&text, catalog, hottest);
    buffer_printf(&text, ". Huge pages will not help there: %s.", cures[sharing]);
    return buffer_text(&text);
}
