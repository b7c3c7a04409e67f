#include "pagesnoop/trial/round_profile.h"

#include "pagesnoop/base/clock.h"

static void add_sample(const struct round_profile *profile, const struct sample *sample,
                       struct round_samples *round)
{
    const struct catalog *catalog = &profile->collector.catalog;
    const struct thread *thread = catalog_thread(catalog, sample->thread);
    const struct process *process = thread ? catalog_process(catalog, thread->process) : NULL;
    double weight = (double)max_u64(sample->period, 1);
    if (sample->cause == CAUSE_NO_ACCESS) {
        round->rest += weight;
    } else if (sample->cause != CAUSE_NONE || !process) {
        round->unplaced += weight;
    } else if (switcher_find(profile->switcher, process->pid, sample->address)) {
        round->tried += weight;
    } else {
        round->rest += weight;
        if (sample->page_shift)
            *(sample->page_shift > log2_u64(catalog->header->base_page_size) ? &round->huge
                                                                             : &round->base) +=
                weight;
    }
}

static struct error *sort_samples(struct tally *tally, const struct batch *batch)
{
    struct round_profile *profile = CONTAINER_OF(tally, struct round_profile, sorter);
    pthread_mutex_lock(&profile->lock);
    for (size_t i = 0; i < batch->count; i++) {
        struct sample sample = batch_sample(batch, i);
        uint64_t time = profile->start_time + sample.time * MICROSECOND;
        size_t next = VECTOR_SEARCH(&profile->rounds, round, round->start <= time);
        if (sample.event == 1 && next && time < profile->rounds.items[next - 1].end)
            add_sample(profile, &sample, &profile->rounds.items[next - 1]);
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
                              SAMPLE_BIT(SAMPLE_PAGE_SHIFT),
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
}

size_t round_profile_begin(struct round_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    size_t number = profile->rounds.count;
    VECTOR_PUSH(&profile->rounds, (struct round_samples){.start = clock_now(), .end = UINT64_MAX});
    pthread_mutex_unlock(&profile->lock);
    return number;
}

void round_profile_end(struct round_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    profile->rounds.items[profile->rounds.count - 1].end = clock_now();
    pthread_mutex_unlock(&profile->lock);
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
