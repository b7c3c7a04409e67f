// Resident memory by mapping and page size, from snapshots alone.
#pragma once

#include "pagesnoop/analysis/obstacles.h"
#include "pagesnoop/analysis/table.h"
#include "pagesnoop/model/sample.h"

#define AUTO_INVENTORY AUTO(inventory_deinit)

// One private mapping, or one shared object at the addresses of the lowest pid that maps it.
struct holding {
    struct subject subject;
    uint64_t start, end;
    uint64_t processes;
    uint64_t small, huge; // resident bytes
    uint64_t huge_size;
    enum page_kind huge_kind;
    unsigned reasons; // for `small`
};

struct size_total {
    uint64_t page_size;
    enum page_kind kind;
    uint64_t resident;
};

// It borrows from the evidence. All zeros is empty.
struct inventory {
    const struct evidence *evidence;
    VECTOR(struct holding) holdings; // the most resident first
    VECTOR(struct size_total) sizes; // by page size
    uint64_t processes;
    uint64_t resident, huge, page_tables;
    // The most that `resident` can count twice: private mappings of pages that others map too, and
    // shared objects whose pages could not be listed.
    uint64_t overcount;
};

// The pages of a shared object that any of its mappings has.
struct page_union;
// Adds a range of addresses of the mapping that is being listed.
void page_union_add(struct page_union *pages, uint64_t start, uint64_t end, bool huge);

// Lists a mapping's resident pages with page_union_add. False if it cannot.
typedef bool page_lister(const struct mapping_snapshot *mapping, struct page_union *pages);

// The ids of the evidence's processes must be their pids. Without `list_pages`, shared objects are
// not merged.
void inventory_init(struct inventory *inventory, const struct evidence *evidence,
                    page_lister *list_pages);
void inventory_deinit(struct inventory *inventory);

// For CSV and JSON: a row for each page size of each holding, and the summary.
void inventory_tabulate(const struct inventory *inventory, struct table *table);
