// Resident memory by mapping and page size, from snapshots alone.
#pragma once

#include "pagesnoop/advice/reasons.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/table.h"

#define AUTO_MEMORY_USAGE AUTO(memory_usage_deinit)

enum {
    FOLIO_ORDERS = 16
};

// One private mapping, or one shared object at the addresses of the lowest pid that maps it.
struct mapping_usage {
    struct subject subject;
    uint64_t start, end;
    uint64_t processes;
    uint64_t small, huge;       // resident bytes
    struct optional zero_bytes; // of `huge`
    uint64_t huge_size;
    enum page_kind huge_kind;
    unsigned reasons;                 // for `small`
    uint64_t folio_size, folio_bytes; // the large folios that hold the most of `small`, if any
};

struct size_total {
    uint64_t page_size;
    enum page_kind kind;
    uint64_t resident;
};

// It borrows from the snapshot index. All zeros is empty.
struct memory_usage {
    const struct snapshot_index *snapshots;
    VECTOR(struct mapping_usage) mappings; // the most resident first
    VECTOR(struct size_total) sizes;       // by page size
    uint64_t processes;
    uint64_t resident, huge, page_tables;
    uint64_t zero_bytes; // what a fork shares counts once
    uint64_t unsearched; // bytes of transparent huge pages whose zeros are not known
    // The most that `resident` can count twice: private mappings of pages that others map too, and
    // shared objects whose pages could not be listed.
    uint64_t overcount;
    // Of the base pages of anonymous memory, by the order of their folio.
    bool knows_folios;
    uint64_t folio_bytes[FOLIO_ORDERS];
};

// The pages of a shared object that any of its mappings has.
struct page_union;
// Adds a range of addresses of the mapping that is being listed.
void page_union_add(struct page_union *pages, uint64_t start, uint64_t end, bool huge);

// Lists a mapping's resident pages with page_union_add. False if it cannot.
typedef bool page_lister(const struct mapping_snapshot *mapping, struct page_union *pages);

// The ids of the snapshot index's processes must be their pids. Without `list_pages`, shared
// objects are not merged.
void memory_usage_init(struct memory_usage *usage, const struct snapshot_index *snapshots,
                       page_lister *list_pages);
void memory_usage_deinit(struct memory_usage *usage);

// The zero filling in all, unless too much could not be searched.
struct optional memory_usage_zeros(const struct memory_usage *usage);

// For CSV and JSON: a row for each page size of each mapping, and the summary.
void memory_usage_tabulate(const struct memory_usage *usage, struct table *table);

// Multi-size THP gives larger folios, which the page tables still map as base pages.
bool smaller_thp_is_enabled(const struct snapshot_index *snapshots);
// Takes one mapping's bytes on base pages, by the order of their folio.
void memory_usage_add_folios(struct memory_usage *usage, struct mapping_usage *item,
                             const uint64_t bytes[FOLIO_ORDERS]);
