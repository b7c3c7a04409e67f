// A view's insides, shared by the files that add samples, sweep, and make the result.
#pragma once

#include "pagesnoop/base/latency.h"
#include "pagesnoop/query/lookup.h"
#include "pagesnoop/query/memory_space.h"
#include "pagesnoop/query/page_set.h"
#include "pagesnoop/query/row_table.h"
#include "pagesnoop/query/selection.h"
#include "pagesnoop/query/sharers.h"
#include "pagesnoop/query/view.h"

// A row's key words: its event, its space if the view tells memory apart, then one for each key.
// The word of an address key is the position of its first byte plus 1, and for `page` plus the
// page's shift instead. The word of `mapping` is its id, or MERGED_MAPPINGS.
enum {
    WORD_EVENT,
    WORD_SPACE
};

#define MERGED_MAPPINGS UINT64_MAX

// Whose addresses a row shows: those of the lowest pid that sampled it.
struct shown_process {
    uint64_t address;
    uint32_t mapping;
    uint32_t rank; // the pid's complement, so that the highest wins; 0 if there is no pid
};

// What follows the key words in a row.
struct row_counts {
    uint64_t samples, pages;
    double weight, huge_weight, sized_weight;
    uint64_t first_page, first_space; // most rows of an address key never see a second
    struct shown_process shown;
};

// Kept apart, and only for hardware samples.
struct hardware_counts {
    uint64_t tlb_misses;
    double tlb_weight, miss_weight; // of the samples that tell, and of those that missed
    double latency_weight, latency_sum;
};

// The rows of one event.
struct event_rows {
    uint64_t count;
    double weight;
};

struct view {
    struct view_spec spec;
    const struct catalog *catalog;
    bool tells_memory_apart; // by an address key or `mapping`
    bool merges_shared, counts_threads;
    size_t first_key_word;

    struct selector *selector;
    struct lookup lookup;
    struct summary_builder summary;
    struct row_table rows;
    VECTOR(struct hardware_counts) hardware; // by row; may be shorter
    VECTOR(struct latencies) stalls;         // likewise
    VECTOR(struct sharers) sharers;          // likewise
    bool lacks_ops;                          // some sample of those does not tell whether it stores
    struct map dropped; // (event) to the struct event_rows that sweeps found to be past the limit
    struct page_set pages;
    struct map sizes; // (row, shift and kind) to an index in `shares`, plus 1
    VECTOR(struct size_share) shares;
    struct map phases;         // (shared space) to the bias of its first mapping, plus 1
    struct map shown_by_space; // (shared space) to the rank and mapping of its shown process
    struct map variables;      // (mapping) to one variable in it, if the batches have that column
};

static inline struct row_counts *view_counts(const struct view *view, size_t row)
{
    return (struct row_counts *)(void *)(row_table_record(&view->rows, row) + view->rows.key_words);
}

// Whether the key's words are positions in memory, and not those of a lookup.
static inline bool view_key_is_memory(const struct view_spec *spec, enum key key)
{
    return key_is_address(key) || ((key_infos[key].traits & KEY_HAS_EXTENT) && !spec->by_name);
}

static inline bool view_spec_tells_memory_apart(const struct view_spec *spec)
{
    for (size_t i = 0; i < spec->keys.count; i++)
        if (view_key_is_memory(spec, spec->keys.items[i]))
            return true;
    return false;
}

static inline bool view_spec_counts_threads(const struct view_spec *spec)
{
    return !spec->of_stalls && key_list_has(&spec->keys, KEY_CACHELINE);
}

// Whether an address key's span goes by the page, whose shift its words then hold.
static inline bool key_spans_page(enum key key)
{
    return key_infos[key].needs & SAMPLE_BIT(SAMPLE_PAGE_SHIFT);
}
