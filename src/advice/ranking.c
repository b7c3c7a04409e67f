#include "advice/ranking.h"

#include "advice/merit.h"
#include "pagesnoop/advice/fixes.h"

#include <math.h>
#include <string.h>

enum {
    MOST_UNSAMPLED = 1 << 19, // candidates; beyond that only sampled blocks are considered
    LEAST_MISSES = 20         // samples, in a family
};

// The mappings of one owner that have the same name and the same fix, since allocators take memory
// in many pieces. Each fix must earn its place, and not come in with a hot neighbour's samples.
struct family {
    struct amount misses;
    uint64_t small_bytes, extent;
    struct page_counts pages;
};

struct ranker {
    struct map families;      // (owner, hash of the name and fix) to struct family
    struct map owner_weights; // a number
    candidate_list *candidates;
    uint64_t unsampled_left;
    double least_share;
    double undecided;
};

static struct family *family_of(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    const char *name = sampled->mapping->name;
    const struct runtime *runtime =
        sampled->subject.mapping ? subject_runtime(&sampled->subject) : NULL;
    uint64_t kind =
        hash_bytes(name, strlen(name)) ^ hash_u64(hash_u64((uintptr_t)runtime) + sampled->reasons);
    return map_record(&ranker->families, mapping_holder(sampled->mapping), kind,
                      sizeof(struct family));
}

static void add_to_family(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    struct family *family = family_of(ranker, sampled);
    amount_add(&family->misses, sampled->missing);
    family->small_bytes += sampled->small_bytes;
    family->extent += sampled->end - sampled->start;
    page_counts_add(&family->pages, sampled->pages);
    map_slot(&ranker->owner_weights, mapping_holder(sampled->mapping), 0)->number +=
        saturate_u64(sampled->all.weight);
}

// Memory that was only read is not resident, yet each of its pages takes a TLB entry. So the pages
// touched count too: those sampled, and a low estimate of the rest (Chao's).
static double footprint(const struct family *family, double page_size)
{
    const struct page_counts *pages = &family->pages;
    double unsampled =
        pages->once * (pages->once - 1) / 2 / (pages->twice + 2 * sqrt(pages->twice) + 3);
    return fmax((double)family->small_bytes,
                fmin((pages->all + unsampled) * page_size, (double)family->extent));
}

static bool is_worth_ranking(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    const struct family *family = family_of(ranker, sampled);
    uint64_t weight = map_slot(&ranker->owner_weights, mapping_holder(sampled->mapping), 0)->number;
    double page_size = (double)sampled->subject.snapshots->base_page_size;
    if (!sampled->reasons || sampled->missing.samples <= 0 ||
        footprint(family, page_size) <=
            tlb_entries(sampled->subject.snapshots->is_of_code) * page_size ||
        family->misses.weight < ranker->least_share * (double)weight)
        return false;
    ranker->undecided += family->misses.samples < LEAST_MISSES ? sampled->missing.weight : 0;
    return family->misses.samples >= LEAST_MISSES;
}

// Without a snapshot, a block between sampled ones is taken to be.
static bool is_in_use(const struct sampled_mapping *sampled, const struct snapshot_range *range)
{
    const struct snapshot_index *snapshots = sampled->subject.snapshots;
    if (!range)
        return !sampled->subject.mapping && !sampled->fragments;
    return range->state == BLOCK_SMALL &&
           range->pages * snapshots->base_page_size >= snapshots->pmd_size / 8;
}

static void add_candidate(struct ranker *ranker, const struct sampled_mapping *sampled,
                          uint64_t start, struct block_heat *block)
{
    VECTOR_PUSH(
        ranker->candidates,
        (struct candidate){.sampled = sampled,
                           .block = block,
                           .start = start,
                           .is_in_use = is_in_use(sampled, sampled_mapping_block(sampled, start))});
}

// Blocks that happened to get no sample are as good as their neighbours that got one, if they are
// in use.
static void add_unsampled(struct ranker *ranker, const struct sampled_mapping *sampled,
                          uint64_t start, uint64_t end, bool between_samples)
{
    uint64_t size = sampled->subject.snapshots->pmd_size;
    if (start >= end || sampled->fragments || (!sampled->subject.mapping && !between_samples))
        return;
    for (uint64_t address = start; address < end && ranker->unsampled_left; address += size) {
        const struct snapshot_range *range = sampled_mapping_block(sampled, address);
        ranker->unsampled_left--;
        if (is_in_use(sampled, range))
            add_candidate(ranker, sampled, address, NULL);
        else if (range && !sampled->sharer_count)
            address = min_u64(range->end, end) - size;
    }
}

static void add_sampled_mapping(struct ranker *ranker, struct sampled_mapping *sampled)
{
    uint64_t size = sampled->subject.snapshots->pmd_size;
    uint64_t start = align_up(sampled->start, size);
    uint64_t end = align_down(sampled->end, size);
    uint64_t next = start;
    VECTOR_FOR_EACH(block, &sampled->blocks) {
        if (block->address < start || block->address >= end)
            continue;
        add_unsampled(ranker, sampled, next, block->address, next != start);
        if (!block->huge && block->small.samples > 0)
            add_candidate(ranker, sampled, block->address, block);
        next = block->address + size;
    }
    add_unsampled(ranker, sampled, next, end, false);
}

double rank_blocks(struct sampled_mappings *sampled_mappings, double least_share,
                   candidate_list *candidates)
{
    struct ranker ranker = {
        .candidates = candidates, .unsampled_left = MOST_UNSAMPLED, .least_share = least_share};
    for (size_t i = 0; i < sampled_mappings->list.count; i++)
        add_to_family(&ranker, sampled_mappings->list.items[i]);
    for (size_t i = 0; i < sampled_mappings->list.count; i++)
        if (is_worth_ranking(&ranker, sampled_mappings->list.items[i]))
            add_sampled_mapping(&ranker, sampled_mappings->list.items[i]);
    order_by_merit(candidates);
    map_free_all(&ranker.families);
    map_deinit(&ranker.owner_weights);
    return ranker.undecided;
}
