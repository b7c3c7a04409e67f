// Samples tallied by PMD-size block, and how many of them the TLB is unlikely to cover.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/code_view.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/evidence.h"
#include "pagesnoop/query/sweep.h"

// The second-level TLB of server CPUs holds 1,536 to 3,072 base pages.
enum {
    TLB_ENTRIES = 1536
};

static inline unsigned tlb_entries(bool is_of_code)
{
    return is_of_code ? CODE_TLB_ENTRIES : TLB_ENTRIES;
}

#define BLOCK_HEAT_COLUMNS                                                                   \
    (SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) | SAMPLE_BIT(SAMPLE_ADDRESS) |     \
     SAMPLE_BIT(SAMPLE_CAUSE) | SAMPLE_BIT(SAMPLE_MAPPING) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | \
     SAMPLE_BIT(SAMPLE_TLB) | SAMPLE_BIT(SAMPLE_VARIABLE))

// A number of samples, and their weight in the event's unit.
struct amount {
    double samples, weight;
};

static inline void amount_add(struct amount *sum, struct amount more)
{
    sum->samples += more.samples;
    sum->weight += more.weight;
}

// Sampled base pages: all, and those with one and with two samples.
struct page_counts {
    double all, once, twice;
};

static inline void page_counts_add(struct page_counts *sum, struct page_counts more)
{
    sum->all += more.all;
    sum->once += more.once;
    sum->twice += more.twice;
}

// The stream is dealt into so many folds, in slices of time, to test a ranking on samples that it
// has not seen.
enum {
    FOLDS = 10
};

// One block, as one mapping of one process has it.
struct block_heat {
    uint64_t mapping;
    uint64_t address, variable; // of its latest sample
    struct amount all, small, unsized;
    // The part of `small` that a huge page could speed up: the TLB misses where the source reports
    // them, and otherwise an estimate.
    struct amount missing;
    float folds[FOLDS]; // how `missing` divides, in any unit
    struct page_counts pages;
    // Of small shared objects, which `pages` of the event has dropped.
    struct page_counts ended_pages;
    bool huge; // at its latest sample of known size
    // Set by sampled_mappings_init: the part of the block that is mapped, and how much that is.
    uint64_t start, end, bytes;
    double luck; // set by rank_blocks: the weight that another run would not give it again
};

// Unlike events are never added, so each has its own.
struct event_heat {
    uint64_t event;
    struct amount all;
    struct amount located;              // with an address or a mapping
    struct amount huge, small, unsized; // with a user address
    struct evidence evidence; // an access that is known to be on a huge page needs no address
    uint64_t with_tlb;        // samples that say whether they missed
    bool by_tlb;              // `missing` is measured
    VECTOR(struct block_heat) blocks;
    struct map block_index; // (mapping, block) to an index plus 1
    struct map pages;       // (owner, page) to a block's index and a count
    struct map addressless; // a mapping's id to its samples that have no address within it
};

// The weight of the accesses that may be on base pages, yet count in no range.
static inline double heat_unplaced(const struct event_heat *heat)
{
    return heat->evidence.unsized + evidence_unplaced(&heat->evidence);
}

// The weight of all that was sampled or should have been.
static inline double heat_total(const struct event_heat *heat)
{
    return heat->all.weight + heat->evidence.unsampled;
}

// All zeros is empty.
struct heat {
    VECTOR(struct event_heat) events;
};

void heat_deinit(struct heat *heat);
// The batch must hold BLOCK_HEAT_COLUMNS.
void heat_add(struct heat *heat, const struct catalog *catalog, const struct batch *batch);
// Fails once it holds more than query/limits.h allows.
MUST_CHECK struct error *heat_check_limits(const struct heat *heat);

// Small mappings that have ended become one, if they had the same name and extent in one process.
// Keeps the mappings of what remains.
void heat_sweep(struct heat *heat, struct sweep *sweep);

// Returns the event with the most samples, faults only as a last resort, with `missing` worked
// out. NULL if nothing was sampled.
const struct event_heat *heat_finish(struct heat *heat, const struct catalog *catalog);

// Equal for all mappings of one shared object, and for the private ones of one process.
static inline uint64_t mapping_holder(const struct mapping *mapping)
{
    return mapping->shared ? mapping->shared << 1 | 1 : mapping->process << 1;
}
