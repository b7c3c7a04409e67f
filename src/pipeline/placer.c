#include "pagesnoop/pipeline/placer.h"

#include <string.h>
#include <sys/mman.h>

// Past this many, the oldest sample goes out without what was seen for it.
enum {
    MOST_HELD = 131072
};

// Collapses and splits leave no record, so a look this long after its sample says nothing of the
// page. That happens when we were stopped, or the output blocked.
#define LATEST_LOOK (2 * SECOND)
#define FIRST_BULK_CHECK_INTERVAL (5 * MILLISECOND)

void placer_init(struct placer *placer, struct publisher *publisher, const struct header *header,
                 struct live_host *live)
{
    *placer = (struct placer){
        .publisher = publisher,
        .live = live,
        .mappings = {.publisher = publisher, .pmd_size = header->pmd_size},
        .base_page_size = header->base_page_size,
        .pmd_size = header->pmd_size,
    };
}

void placer_deinit(struct placer *placer)
{
    mappings_deinit(&placer->mappings);
    VECTOR_FREE(&placer->held);
}

static bool has_user_address(const struct sample *sample)
{
    return sample->accuracy != ACCURACY_NONE && !address_is_kernel(sample->address);
}

static void drop_address(struct sample *sample, enum cause cause)
{
    sample->cause = cause;
    sample->accuracy = ACCURACY_NONE;
    sample->address = sample->page_shift = sample->variable = 0;
}

// perf marks hugetlb only in the mappings that it saw being made.
static bool could_be_unmarked_hugetlb(const struct mapping_range *range)
{
    const struct tracked_mapping *mapping = range->mapping;
    return mapping_is_sysv(mapping) || !strncmp(mapping->name, "/memfd:", strlen("/memfd:")) ||
           (mapping->backing == BACKING_FILE && (range->protection & PROT_WRITE));
}

static enum page_kind kind_of_page(const struct placer *placer, const struct sample *sample,
                                   const struct mapping_range *range)
{
    uint64_t size = sample->page_shift ? UINT64_C(1) << sample->page_shift : 0;
    if (size && size <= placer->base_page_size)
        return PAGE_KIND_BASE;
    if (range && range->mapping->hugetlb)
        return PAGE_KIND_HUGETLB;
    if (size && address_is_kernel(sample->address))
        return PAGE_KIND_OTHER;
    if (!size || !range || (!placer->live && could_be_unmarked_hugetlb(range)))
        return PAGE_KIND_UNKNOWN;
    const struct tracked_mapping *mapping = range->mapping;
    bool device =
        mapping->backing == BACKING_KERNEL ||
        (mapping->backing == BACKING_FILE && !strncmp(mapping->name, "/dev/", strlen("/dev/")) &&
         strncmp(mapping->name, "/dev/shm/", strlen("/dev/shm/")) != 0);
    return device ? PAGE_KIND_OTHER : PAGE_KIND_THP;
}

static void publish(struct placer *placer, struct sample *sample, const struct mapping_range *range)
{
    bool decoded = sample->accuracy != ACCURACY_NONE && sample->accuracy != ACCURACY_EXACT;
    if (decoded && !range) // an access there would have faulted, so this was not the access
        drop_address(sample,
                     sample->accuracy == ACCURACY_MAPPING ? CAUSE_CLOBBERED : CAUSE_UNDECODABLE);
    if (sample->accuracy != ACCURACY_NONE) {
        if (address_is_kernel(sample->address))
            sample->mapping = mappings_kernel(&placer->mappings);
        else if (range && !sample->page_shift)
            sample->page_shift = log2_u64(range->mapping->page_size);
        sample->page_kind = kind_of_page(placer, sample, range);
    }
    if (sample->accuracy == ACCURACY_MAPPING) {
        sample->cause = CAUSE_MAPPING_ONLY;
        sample->address = 0;
    }
    publish_sample(placer->publisher, sample);
    placer->publisher->held_back--;
}

// A huge leaf needs its whole block inside one mapping. Neighbours can merge unannounced, so only
// a hole or another sort of memory rules that out.
static bool block_must_be_base(const struct placer *placer, const struct held_sample *held)
{
    const struct mapping_range *range = &held->range;
    if (held->sample.accuracy == ACCURACY_MAPPING && range->end - range->start >= placer->pmd_size)
        return false;
    uint64_t block = align_down(held->sample.address, placer->pmd_size);
    uint64_t outside[] = {range->start > block ? range->start - 1 : 0,
                          range->end < block + placer->pmd_size ? range->end : 0};
    for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
        const struct mapping_range *next =
            outside[i] ? address_space_find(held->process->owner.space, outside[i]) : NULL;
        if (outside[i] && (!next || next->protection != range->protection ||
                           next->mapping->inode != range->mapping->inode))
            return true;
    }
    return false;
}

static void check_bulk(struct placer *placer, const struct held_sample *held,
                       struct published_mapping *published)
{
    const struct mapping *fact = &published->fact;
    if (fact->bulk == BULK_LARGE || fact->end - fact->start < placer->pmd_size)
        return;
    uint64_t page_shift =
        held->sample.page_shift ? held->sample.page_shift : log2_u64(published->mapping->page_size);
    if (UINT64_C(1) << page_shift >= placer->pmd_size) {
        mappings_set_bulk(&placer->mappings, published, BULK_LARGE);
    } else if (placer->live && held->process->memory && held->time >= published->next_bulk_check) {
        published->bulk_check_interval =
            min_u64(2 * published->bulk_check_interval + FIRST_BULK_CHECK_INTERVAL, SECOND);
        published->next_bulk_check = held->time + published->bulk_check_interval;
        mappings_set_bulk(
            &placer->mappings, published,
            memory_bulk(held->process->memory, fact->start, fact->end, held->sample.address));
    }
}

enum trust {
    TRUST_NONE,
    TRUST_IF_USUAL,
    TRUST_FULL
};

// Brings the table and the held range up to date with the look, and says how far it applies.
static enum trust reconcile(struct held_sample *held)
{
    struct tracked_process *process = held->process;
    if (!held->observed_at || (process->replaced_at && process->replaced_at <= held->observed_at))
        return TRUST_NONE;
    const struct mapping_range *now =
        address_space_find(process->owner.space, held->sample.address);
    if (now && now->recorded > held->time) {
        if (!held->range.mapping || now->replaced > held->time)
            return TRUST_NONE;
        return now->perhaps_replaced > held->time ? TRUST_IF_USUAL : TRUST_FULL;
    }
    if (held->seen.corrects) {
        address_space_correct(process->owner.space, held->sample.address, held->seen.correction,
                              held->observed_at);
        now = address_space_find(process->owner.space, held->sample.address);
    }
    if (now) {
        mapping_retain(now->mapping);
        mapping_release(held->range.mapping);
        held->range = *now;
    }
    return TRUST_FULL;
}

static void apply_observation(const struct placer *placer, struct held_sample *held,
                              struct published_mapping *published, enum trust trust)
{
    struct sample *sample = &held->sample;
    const struct observation *seen = &held->seen;
    if (held->range.replaced > published->classes_seen_since) {
        published->classes_seen = 0;
        published->classes_seen_since = held->range.replaced;
    }
    // Whether it grew or was replaced, the answer stands if the mapping has never given another.
    if (trust == TRUST_IF_USUAL && seen->page_class && published->classes_seen == seen->page_class)
        trust = TRUST_FULL;
    enum page_class page_class = trust == TRUST_FULL ? seen->page_class : PAGE_CLASS_UNKNOWN;
    published->classes_seen |= page_class;
    if (!sample->page_shift && !held->range.mapping->hugetlb) {
        if (page_class == PAGE_CLASS_HUGE)
            sample->page_shift = log2_u64(placer->pmd_size);
        else if (page_class == PAGE_CLASS_BASE || block_must_be_base(placer, held))
            sample->page_shift = log2_u64(placer->base_page_size);
    }
    if (trust == TRUST_FULL && seen->folio_size >= UINT64_C(1) << sample->page_shift)
        sample->folio_shift = log2_u64(seen->folio_size);
    if (seen->node >= 0 && (trust != TRUST_NONE || placer->live->only_node >= 0))
        sample->node = (uint64_t)seen->node + 1;
}

static void place(struct placer *placer, struct held_sample *held)
{
    struct tracked_process *process = held->process;
    struct sample *sample = &held->sample;
    // The table was read from /proc after an exec, and is the next program's.
    bool misread = process->replaced_at && process->listed_at > process->replaced_at;
    enum trust trust = placer->live && has_user_address(sample) ? reconcile(held) : TRUST_NONE;
    if (held->observed_at > held->time + LATEST_LOOK)
        trust = TRUST_NONE;
    const struct mapping_range *range = held->range.mapping && !misread ? &held->range : NULL;
    if (misread)
        sample->site = sample->variable = 0;
    if (range) {
        struct published_mapping *published = mappings_sampled(&placer->mappings, process, range);
        sample->mapping = published->fact.id;
        if (!range->mapping->anchor)
            range->mapping->anchor = sample->address;
        if (placer->live)
            apply_observation(placer, held, published, trust);
        check_bulk(placer, held, published);
    }
    publish(placer, sample, range);
    mapping_release(held->range.mapping);
    observation_deinit(&held->seen);
}

void placer_add(struct placer *placer, struct tracked_process *process, const struct sample *sample,
                uint64_t time)
{
    if (placer->held.count - placer->first_held == MOST_HELD) {
        placer->held.items[placer->first_held].observed_at = 0;
        place(placer, &placer->held.items[placer->first_held++]);
    }
    if (placer->first_held && placer->first_held >= placer->held.count / 2) {
        placer->held.count -= placer->first_held;
        memmove(placer->held.items, placer->held.items + placer->first_held,
                placer->held.count * sizeof(struct held_sample));
        placer->first_held = 0;
    }
    VECTOR_RESERVE(&placer->held, 1);
    placer->publisher->held_back++;
    struct held_sample *held = &placer->held.items[placer->held.count];
    const struct mapping_range *range =
        has_user_address(sample) ? address_space_find(process->owner.space, sample->address) : NULL;
    held->sample = *sample;
    held->process = process;
    held->time = time;
    held->observed_at = 0;
    held->range = range ? *range : (struct mapping_range){0};
    held->seen = (struct observation){0};
    mapping_retain(held->range.mapping);
    if (!placer->live) {
        place(placer, held);
        return;
    }
    if (has_user_address(sample))
        held->seen = live_host_observe(placer->live, process, range, sample, time,
                                       placer->publisher->sink->columns);
    placer->held.count++;
}

void placer_end_round(struct placer *placer)
{
    uint64_t now = clock_now();
    for (size_t i = placer->held.count;
         i > placer->first_held && !placer->held.items[i - 1].observed_at; i--)
        placer->held.items[i - 1].observed_at = now;
}

void placer_settle(struct placer *placer, uint64_t time)
{
    for (; placer->first_held < placer->held.count; placer->first_held++) {
        struct held_sample *held = &placer->held.items[placer->first_held];
        if (!held->observed_at || held->observed_at > time)
            return;
        place(placer, held);
    }
}

void placer_shrink(struct placer *placer)
{
    if (placer->first_held < placer->held.count)
        return;
    VECTOR_FREE(&placer->held);
    placer->first_held = 0;
}

uint64_t placer_oldest(const struct placer *placer)
{
    return placer->first_held < placer->held.count ? placer->held.items[placer->first_held].time
                                                   : UINT64_MAX;
}
