// Whether an address is mapped by a base page or by a larger leaf, on any kernel.
#pragma once

#include "pagesnoop/host/deduction.h"

struct leaf_reader {
    struct page_tables tables;
    struct deduction deduction; // starts as zeros
};

// Unknown for a page that is absent. Not for hugetlb memory, whose mapping tells its size.
enum leaf leaf_at(struct leaf_reader *reader, const struct leaf_question *question);
// The one sort of leaf in the whole mapping; unknown if it has both. Costs a walk of its tables.
enum leaf leaf_throughout(struct leaf_reader *reader, const struct leaf_question *question);
