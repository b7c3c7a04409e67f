// Whether an address is mapped by a base page or by a larger leaf, on any kernel.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/host/budget.h"

#include <sys/types.h>

enum leaf {
    LEAF_UNKNOWN,
    LEAF_BASE,
    LEAF_HUGE
};

struct huge_total {
    uint64_t start, end;
    uint64_t resident, huge;
    bool surveyed; // the blocks below have been judged
};

// Without PAGEMAP_SCAN the answer is deduced from smaps, which is slow and so is remembered.
struct leaf_deduction {
    VECTOR(struct huge_total) totals;
    struct map blocks; // (address, first frame) of a block that may be huge, to an enum leaf
    struct budget budget;
    uint64_t read_at, huge_page_events;
};

// One process. `deduction` starts as zeros.
struct leaf_reader {
    pid_t tid;
    int pagemap;
    uint64_t pmd_size;
    struct leaf_deduction deduction;
};

void leaf_reader_forget(struct leaf_reader *reader);
// Unknown for a page that is absent. Not for hugetlb memory, whose mapping tells its size.
enum leaf leaf_at(struct leaf_reader *reader, uint64_t address);
// The one sort of leaf in a mapping; unknown if it has both. Costs a walk of its page tables.
enum leaf leaf_throughout(struct leaf_reader *reader, uint64_t start, uint64_t end);
