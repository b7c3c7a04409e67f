#include "pagesnoop/advice/ranking.h"

#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/advice/runtime_fixes.h"
#include "pagesnoop/advice/smoothing.h"

#include <string.h>

enum {
    MOST_UNSAMPLED = 1 << 19, // candidates; beyond that only sampled blocks are considered
    LEAST_MISSES = 20,        // samples, in a family
    LEAST_TO_JUDGE = 20       // samples in a block, to call it covered
};

// The mappings of one owner that have the same name and the same fix, since allocators take memory
// in many pieces. Each fix must earn its place, and not come in with a hot neighbour's samples.
struct family {
    double misses;
    uint64_t small_bytes;
};

struct ranker {
    struct map families;      // (owner, hash of the name and fix) to struct family
    struct map owner_samples; // a number
    candidate_list *candidates;
    VECTOR(struct block_estimate) estimates; // of the current sampled mapping's whole blocks
    uint64_t unsampled_left;
    double least_share;
    double undecided;
};

static struct family *family_of(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    const char *name = sampled->mapping->name;
    const struct runtime *runtime = sampled->subject.mapping ? runtime_of(&sampled->subject) : NULL;
    uint64_t kind =
        hash_bytes(name, strlen(name)) ^ hash_u64(hash_u64((uintptr_t)runtime) + sampled->reasons);
    union map_value *slot = map_slot(&ranker->families, mapping_owner(sampled->mapping), kind);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct family));
    return slot->pointer;
}

static void tally(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    struct family *family = family_of(ranker, sampled);
    family->misses += sampled->missing.samples;
    family->small_bytes += sampled->small_bytes;
    map_slot(&ranker->owner_samples, mapping_owner(sampled->mapping), 0)->number +=
        (uint64_t)sampled->all.samples;
}

static bool is_worth_ranking(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    const struct family *family = family_of(ranker, sampled);
    uint64_t samples = map_slot(&ranker->owner_samples, mapping_owner(sampled->mapping), 0)->number;
    uint64_t reach = TLB_ENTRIES * sampled->subject.snapshots->base_page_size;
    if (!sampled->reasons || sampled->missing.samples <= 0 || family->small_bytes <= reach ||
        family->misses < ranker->least_share * (double)samples)
        return false;
    ranker->undecided += family->misses < LEAST_MISSES ? sampled->missing.weight : 0;
    return family->misses >= LEAST_MISSES;
}

static void add_candidate(struct ranker *ranker, const struct sampled_mapping *sampled,
                          const struct block_heat *block)
{
    struct candidate candidate = {
        .sampled = sampled,
        .start = block->address,
        .all = block->all,
        .small_weight = block->small.weight,
        .holes = sampled_mapping_block_holes(sampled, block->address),
    };
    VECTOR_PUSH(ranker->candidates, candidate);
    VECTOR_PUSH(&ranker->estimates, (struct block_estimate){.samples = block->missing.samples,
                                                            .weight = block->missing.weight});
}

// Blocks that happened to get no sample are as good as their neighbours that got one, if they are
// in use. Without a snapshot, those between sampled blocks are taken to be.
static void add_unsampled(struct ranker *ranker, const struct sampled_mapping *sampled,
                          uint64_t start, uint64_t end, bool between_samples)
{
    const struct snapshot_index *snapshots = sampled->subject.snapshots;
    uint64_t size = snapshots->pmd_size;
    if (start >= end || sampled->fragments || (!sampled->subject.mapping && !between_samples))
        return;
    for (uint64_t address = start; address < end && ranker->unsampled_left; address += size) {
        const struct snapshot_range *range = sampled_mapping_block(sampled, address);
        ranker->unsampled_left--;
        if (range ? range->state == BLOCK_SMALL &&
                        range->pages * snapshots->base_page_size >= size / 8
                  : !sampled->subject.mapping)
            add_candidate(ranker, sampled, &(struct block_heat){.address = address});
        else if (range && !sampled->sharer_count)
            address = min_u64(range->end, end) - size;
    }
}

// Its samples are many, and nearly all on a page or two.
static bool is_covered(const struct candidate *candidate, const struct block_estimate *estimate)
{
    return !estimate->stands_out && candidate->all.samples >= LEAST_TO_JUDGE &&
           estimate->weight < candidate->small_weight / 10;
}

static void settle_merits(struct ranker *ranker, size_t first)
{
    smooth_blocks(ranker->estimates.items, ranker->estimates.count);
    size_t kept = first;
    for (size_t i = 0; i < ranker->estimates.count; i++) {
        struct candidate candidate = ranker->candidates->items[first + i];
        const struct block_estimate *estimate = &ranker->estimates.items[i];
        candidate.merit = estimate->expected;
        candidate.stands_out = estimate->stands_out;
        if (candidate.merit > 0 && !is_covered(&candidate, estimate))
            ranker->candidates->items[kept++] = candidate;
    }
    ranker->candidates->count = kept;
    ranker->estimates.count = 0;
}

static void add_sampled_mapping(struct ranker *ranker, const struct sampled_mapping *sampled)
{
    uint64_t size = sampled->subject.snapshots->pmd_size;
    uint64_t start = align_up(sampled->start, size);
    uint64_t end = align_down(sampled->end, size);
    size_t first = ranker->candidates->count;
    uint64_t next = start;
    VECTOR_FOR_EACH(block, &sampled->blocks) {
        if (block->address < start || block->address >= end)
            continue;
        add_unsampled(ranker, sampled, next, block->address, next != start);
        if (!block->huge && block->small.samples > 0)
            add_candidate(ranker, sampled, block);
        next = block->address + size;
    }
    add_unsampled(ranker, sampled, next, end, false);
    settle_merits(ranker, first);
}

DEFINE_ORDER(best_first, struct candidate, COMPARE(b->merit, a->merit) ?: COMPARE(a->sampled->subject.pid, b->sampled->subject.pid) ?: COMPARE(a->start, b->start))

double rank_blocks(const struct sampled_mappings *sampled_mappings, double least_share,
                   candidate_list *candidates)
{
    struct ranker ranker = {
        .candidates = candidates, .unsampled_left = MOST_UNSAMPLED, .least_share = least_share};
    for (size_t i = 0; i < sampled_mappings->list.count; i++)
        tally(&ranker, sampled_mappings->list.items[i]);
    for (size_t i = 0; i < sampled_mappings->list.count; i++)
        if (is_worth_ranking(&ranker, sampled_mappings->list.items[i]))
            add_sampled_mapping(&ranker, sampled_mappings->list.items[i]);
    VECTOR_SORT(candidates, best_first);
    map_free_all(&ranker.families);
    map_deinit(&ranker.owner_samples);
    VECTOR_FREE(&ranker.estimates);
    return ranker.undecided;
}
