// Whether an address is mapped by a base page or by a larger leaf, on any kernel.
#pragma once

#include "pagesnoop/pages/page_size_fallback.h"

struct page_size_reader {
    struct page_tables tables;
    struct page_size_fallback fallback; // starts as zeros
};

// Unknown for a page that is absent. Not for hugetlb memory, whose mapping tells its size.
enum page_class page_class_at(struct page_size_reader *reader, const struct page_size_query *query);
// The one sort of leaf in the whole mapping; unknown if it has both. Costs a walk of its tables.
enum page_class page_class_throughout(struct page_size_reader *reader,
                                      const struct page_size_query *query);
