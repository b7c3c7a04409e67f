#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/query/limits.h"

#include <math.h>

enum {
    MOST_EVENTS = 64,
    MOST_COUNTED = 256 // a page with more samples is in the TLB on any reckoning
};

void heat_deinit(struct heat *heat)
{
    VECTOR_FOR_EACH(event, &heat->events) {
        VECTOR_FREE(&event->blocks);
        map_deinit(&event->block_index);
        map_deinit(&event->pages);
        map_deinit(&event->addressless);
    }
    VECTOR_FREE(&heat->events);
}

static struct event_heat *event_heat_for(struct heat *heat, uint64_t event)
{
    VECTOR_FOR_EACH(known, &heat->events)
        if (known->event == event)
            return known;
    if (heat->events.count == MOST_EVENTS)
        return NULL;
    VECTOR_PUSH(&heat->events, (struct event_heat){.event = event});
    return &heat->events.items[heat->events.count - 1];
}

static void count_page(struct event_heat *heat, const struct mapping *mapping, uint64_t address,
                       uint64_t page_size, uint64_t block)
{
    uint64_t position = mapping->shared ? address + MAPPING_BIAS(mapping) : address;
    uint64_t *entry =
        &map_slot(&heat->pages, mapping_holder(mapping), position / page_size)->number;
    if (!*entry)
        *entry = block << 32;
    if ((uint32_t)*entry < UINT32_MAX)
        ++*entry;
}

static bool is_huge(const struct header *header, const struct mapping *mapping,
                    const struct sample *sample)
{
    return mapping->hugetlb || sample->page_shift > log2_u64(header->base_page_size);
}

static void add_addressless(struct event_heat *heat, const struct header *header,
                            const struct mapping *mapping, const struct sample *sample,
                            struct amount one)
{
    if (mapping)
        map_slot(&heat->addressless, mapping->id, 0)->number++;
    heat->evidence.samples++;
    if (mapping && is_huge(header, mapping, sample))
        heat->evidence.known += one.weight;
    else
        heat->evidence.unplaced[sample->cause] += one.weight;
}

static void add_addressed(struct event_heat *heat, const struct header *header,
                          const struct mapping *mapping, const struct sample *sample,
                          struct amount one)
{
    union map_value *index =
        map_slot(&heat->block_index, mapping->id, sample->address / header->pmd_size);
    if (!index->number) {
        VECTOR_PUSH(&heat->blocks, (struct block_heat){.mapping = mapping->id});
        index->number = heat->blocks.count;
    }
    struct block_heat *block = &heat->blocks.items[index->number - 1];
    block->address = sample->address;
    block->variable = sample->variable;
    amount_add(&block->all, one);
    heat->with_tlb += sample->tlb != TLB_UNKNOWN;
    heat->evidence.samples++;
    if (!sample->page_shift && !mapping->hugetlb) {
        amount_add(&block->unsized, one);
        amount_add(&heat->unsized, one);
        return;
    }
    heat->evidence.known += one.weight;
    block->huge = is_huge(header, mapping, sample);
    amount_add(block->huge ? &heat->huge : &heat->small, one);
    if (block->huge)
        return;
    amount_add(&block->small, one);
    if (sample->tlb == TLB_MISS)
        amount_add(&block->missing, one);
    // Slices lengthen as the stream does, so that a burst mostly stays within one.
    if (sample->tlb != TLB_HIT)
        block->folds[(size_t)sqrt(heat->all.samples) % FOLDS] += (float)one.weight;
    count_page(heat, mapping, sample->address, header->base_page_size, index->number - 1);
}

void heat_add(struct heat *heat, const struct catalog *catalog, const struct batch *batch)
{
    const struct header *header = catalog->header;
    if (!header || !header->pmd_size || !header->base_page_size)
        return;
    for (size_t i = 0; i < batch->count; i++) {
        struct sample sample = batch_sample(batch, i);
        struct event_heat *event = event_heat_for(heat, sample.event);
        if (!event)
            continue;
        struct amount one = {1, (double)max_u64(sample.period, 1)};
        const struct mapping *mapping = catalog_mapping(catalog, sample.mapping);
        amount_add(&event->all, one);
        if (sample.cause == CAUSE_NONE || sample.cause == CAUSE_MAPPING_ONLY)
            amount_add(&event->located, one);
        if (sample.cause == CAUSE_NONE && mapping && !address_is_kernel(sample.address))
            add_addressed(event, header, mapping, &sample, one);
        else if (sample.cause != CAUSE_NONE && sample.cause != CAUSE_NO_ACCESS)
            add_addressless(event, header, mapping, &sample, one);
    }
}

struct error *heat_check_limits(const struct heat *heat)
{
    static const char way_round[] = "take a part of it with --time, or record fewer processes";
    uint64_t blocks = 0, pages = 0;
    VECTOR_FOR_EACH(event, &heat->events) {
        blocks += event->blocks.count;
        pages += event->pages.count;
    }
    TRY(limit_check(blocks, MOST_ADVICE_BLOCKS, "sampled blocks for advice", way_round));
    return limit_check(pages, MOST_ADVICE_PAGES, "sampled base pages for advice", way_round);
}

// How many of one owner's pages have each number of samples.
struct census {
    double pages[MOST_COUNTED + 1];
    double survival;
};

// The distinct pages expected in a stretch of the run that leaves out each sample with this chance.
static double pages_in_stretch(const struct census *census, double survival)
{
    double pages = 0;
    double unseen = 1;
    for (unsigned count = 1; count <= MOST_COUNTED; count++) {
        unseen *= survival;
        pages += census->pages[count] * (1 - unseen);
    }
    return pages;
}

// The TLB holds the pages of the latest stretch of accesses that is just long enough to fill it. An
// access misses if no other access to its page falls in that stretch: for a page with k samples,
// with the chance survival^(k-1).
static double solve_survival(const struct census *census, unsigned entries)
{
    if (pages_in_stretch(census, 0) <= entries)
        return 0;
    double low = 0;
    double high = 1;
    for (int step = 0; step < 30; step++) {
        double middle = (low + high) / 2;
        *(pages_in_stretch(census, middle) > entries ? &low : &high) = middle;
    }
    return low;
}

// Of pages that the TLB covers, only those seen once count as misses.
static struct amount first_sightings(const struct block_heat *block)
{
    double once = block->ended_pages.once;
    return (struct amount){once, once > 0 ? once * block->small.weight / block->small.samples : 0};
}

static void estimate_misses(struct event_heat *heat, unsigned entries)
{
    struct map page_counts = {0};
    MAP_FOR_EACH(page, &heat->pages)
        map_slot(&page_counts, page->key, 0)->number++;
    struct map owners = {0}; // those with more pages than the TLB holds, to their census
    MAP_FOR_EACH(owner, &page_counts)
        if (owner->value.number > entries)
            map_slot(&owners, owner->key, 0)->pointer = xcalloc(1, sizeof(struct census));
    map_deinit(&page_counts);
    MAP_FOR_EACH(page, &heat->pages) {
        struct census *census = map_pointer(&owners, page->key, 0);
        if (census)
            census->pages[min_u64((uint32_t)page->value.number, MOST_COUNTED)]++;
    }
    MAP_FOR_EACH(owner, &owners)
        ((struct census *)owner->value.pointer)->survival =
            solve_survival(owner->value.pointer, entries);

    VECTOR_FOR_EACH(block, &heat->blocks)
        block->missing = first_sightings(block);
    MAP_FOR_EACH(page, &heat->pages) {
        const struct census *census = map_pointer(&owners, page->key, 0);
        struct block_heat *block = &heat->blocks.items[page->value.number >> 32];
        double count = (uint32_t)page->value.number;
        double misses = count * pow(census ? census->survival : 0, count - 1);
        amount_add(&block->missing,
                   (struct amount){misses, misses * block->small.weight / block->small.samples});
    }
    map_free_all(&owners);
}

static void count_pages(struct event_heat *heat)
{
    VECTOR_FOR_EACH(block, &heat->blocks)
        block->pages = block->ended_pages;
    MAP_FOR_EACH(page, &heat->pages) {
        uint32_t samples = (uint32_t)page->value.number;
        page_counts_add(&heat->blocks.items[page->value.number >> 32].pages,
                        (struct page_counts){1, samples == 1, samples == 2});
    }
}

static void complete_evidence(struct event_heat *heat, const struct catalog *catalog)
{
    struct evidence *evidence = &heat->evidence;
    evidence->unsized = heat->unsized.weight;
    evidence->burst_noise = duty_noise(&catalog->duty, catalog->duration);
    evidence->unsampled = evidence_unsampled_ratio(catalog, (uint64_t)heat->all.samples,
                                                   saturate_u64(heat->all.weight)) *
                          heat->all.weight;
}

static double claim(const struct event_heat *heat, const struct catalog *catalog)
{
    const struct event *event = catalog_event(catalog, heat->event);
    return event->meaning == MEANING_FAULT ? -1 / heat->all.samples : heat->all.samples;
}

const struct event_heat *heat_finish(struct heat *heat, const struct catalog *catalog)
{
    struct event_heat *best = NULL;
    VECTOR_FOR_EACH(event, &heat->events)
        if (!best || claim(event, catalog) > claim(best, catalog))
            best = event;
    if (!best)
        return NULL;
    bool only_misses = catalog_event(catalog, best->event)->tlb_misses_only;
    double addressed = best->huge.samples + best->small.samples + best->unsized.samples;
    best->by_tlb = only_misses || 2 * (double)best->with_tlb > addressed;
    complete_evidence(best, catalog);
    count_pages(best);
    if (!best->by_tlb)
        estimate_misses(best, tlb_entries(catalog->header->is_of_code));
    if (only_misses)
        VECTOR_FOR_EACH(block, &best->blocks)
            block->missing = block->small;
    return best;
}
