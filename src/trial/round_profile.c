#include "pagesnoop/trial/round_profile.h"

#include "pagesnoop/base/clock.h"

#include <math.h>

enum {
    MOST_SITES = 1 << 16,
    CHANCE_FACTOR = 8 // a few standard errors, times the root of the number of samples
};

static void add_to_round(struct round_profile *profile, const struct sample *sample, bool is_tried,
                         struct round_samples *round)
{
    uint64_t weight = max_u64(sample->period, 1);
    if (is_tried) {
        round->tried += (double)weight;
        return;
    }
    if (sample->cause != CAUSE_NONE && sample->cause != CAUSE_NO_ACCESS) {
        round->unplaced += (double)weight;
        return;
    }
    round->rest += (double)weight;
    if (profile->sites.count < MOST_SITES || map_find(&profile->sites, sample->ip, false)) {
        map_slot(&profile->sites, sample->ip, !round->is_huge);
        map_slot(&profile->sites, sample->ip, round->is_huge)->number += weight;
    }
    unsigned base_shift = log2_u64(profile->collector.catalog.header->base_page_size);
    if (sample->cause == CAUSE_NONE && sample->page_shift)
        *(sample->page_shift > base_shift ? &round->huge : &round->base) += (double)weight;
}

static void add_to_thread(struct thread_samples *thread, const struct sample *sample, bool is_tried)
{
    thread->count++;
    thread->weight += (double)max_u64(sample->period, 1);
    thread->tried += is_tried ? (double)max_u64(sample->period, 1) : 0;
}

static void add_sample(struct round_profile *profile, const struct sample *sample)
{
    const struct catalog *catalog = &profile->collector.catalog;
    const struct thread *thread = catalog_thread(catalog, sample->thread);
    const struct process *process = thread ? catalog_process(catalog, thread->process) : NULL;
    if (sample->event != 1 || !process)
        return;
    bool is_tried = sample->cause == CAUSE_NONE &&
                    switcher_find(profile->switcher, process->pid, sample->address);
    union map_value *slot = map_slot(&profile->threads, thread->tid, 0);
    struct thread_samples *own = slot->pointer = slot->pointer ?: xcalloc(1, sizeof(*own));
    add_to_thread(own, sample, is_tried);
    add_to_thread(&profile->all_threads, sample, is_tried);
    uint64_t time = profile->start_time + sample->time * MICROSECOND;
    size_t next = VECTOR_SEARCH(&profile->rounds, round, round->start <= time);
    if (!own->is_left_out && next && time < profile->rounds.items[next - 1].end)
        add_to_round(profile, sample, is_tried, &profile->rounds.items[next - 1]);
}

static struct error *sort_samples(struct tally *tally, const struct batch *batch)
{
    struct round_profile *profile = CONTAINER_OF(tally, struct round_profile, sorter);
    pthread_mutex_lock(&profile->lock);
    for (size_t i = 0; i < batch->count; i++) {
        struct sample sample = batch_sample(batch, i);
        add_sample(profile, &sample);
    }
    pthread_mutex_unlock(&profile->lock);
    return NULL;
}

static void advance(struct tally *tally, uint64_t time)
{
    struct round_profile *profile = CONTAINER_OF(tally, struct round_profile, sorter);
    pthread_mutex_lock(&profile->lock);
    profile->delivered = profile->start_time + time;
    profile->share_off = duty_share_off(&profile->collector.catalog.duty, time);
    pthread_mutex_unlock(&profile->lock);
}

void round_profile_init(struct round_profile *profile, const struct switcher *switcher,
                        uint64_t start_time)
{
    *profile = (struct round_profile){
        .sorter = {.columns = SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_EVENT) |
                              SAMPLE_BIT(SAMPLE_PERIOD) | SAMPLE_BIT(SAMPLE_THREAD) |
                              SAMPLE_BIT(SAMPLE_ADDRESS) | SAMPLE_BIT(SAMPLE_CAUSE) |
                              SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_IP),
                   .samples = sort_samples,
                   .advance = advance},
        .switcher = switcher,
        .start_time = start_time,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    collector_init(&profile->collector, NULL);
    collector_add_tally(&profile->collector, &profile->sorter);
}

void round_profile_deinit(struct round_profile *profile)
{
    collector_deinit(&profile->collector);
    VECTOR_FREE(&profile->rounds);
    map_free_all(&profile->threads);
    map_deinit(&profile->sites);
}

size_t round_profile_begin(struct round_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    size_t number = profile->rounds.count;
    VECTOR_PUSH(&profile->rounds, (struct round_samples){.start = clock_now(),
                                                         .end = UINT64_MAX,
                                                         .is_huge = profile->switcher->is_huge});
    pthread_mutex_unlock(&profile->lock);
    return number;
}

void round_profile_end(struct round_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    profile->rounds.items[profile->rounds.count - 1].end = clock_now();
    pthread_mutex_unlock(&profile->lock);
}

double round_profile_share_off(struct round_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    double share = profile->share_off;
    pthread_mutex_unlock(&profile->lock);
    return share;
}

bool round_profile_get(struct round_profile *profile, size_t number, struct round_samples *round)
{
    pthread_mutex_lock(&profile->lock);
    *round = profile->rounds.items[number];
    round->share_off = profile->share_off;
    bool is_whole = round->end <= profile->delivered;
    pthread_mutex_unlock(&profile->lock);
    return is_whole;
}

struct site_weights {
    double base, huge; // parts of the rest
};

DEFINE_ORDER(by_growth, struct site_weights,
             COMPARE(a->huge / (a->base + a->huge), b->huge / (b->base + b->huge)))

double round_profile_skew(const struct round_profile *profile)
{
    VECTOR(struct site_weights) sites = {0};
    struct site_weights sum = {0};
    MAP_FOR_EACH(entry, &profile->sites) {
        if (entry->subkey)
            continue;
        struct site_weights site = {(double)entry->value.number,
                                    (double)map_find(&profile->sites, entry->key, true)->number};
        sum = (struct site_weights){sum.base + site.base, sum.huge + site.huge};
        VECTOR_PUSH(&sites, site);
    }
    VECTOR_SORT(&sites, by_growth);
    double skew = 1, passed = 0, weight = sum.base + sum.huge;
    for (size_t i = 0; i < sites.count && passed < weight / 2; i++) {
        passed += sites.items[i].base + sites.items[i].huge;
        skew = sites.items[i].huge / sum.huge / (sites.items[i].base / sum.base);
    }
    VECTOR_FREE(&sites);
    double samples = weight / profile->all_threads.weight * (double)profile->all_threads.count;
    return fabs(log(skew)) * sqrt(samples) > CHANCE_FACTOR ? skew : 1;
}
