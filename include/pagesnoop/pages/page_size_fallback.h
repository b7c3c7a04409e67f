// Page sizes on a kernel without PAGEMAP_SCAN. There, pagemap can rule a huge leaf out but never
// prove one, and smaps only counts a mapping's huge bytes. Both are slow, so the verdicts are kept
// until something could have overturned them.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/pages/thp_changes.h"

#include <sys/types.h>

enum page_class {
    PAGE_CLASS_UNKNOWN,
    PAGE_CLASS_BASE,
    PAGE_CLASS_HUGE
};

struct page_tables {
    const struct clock *clock;
    pid_t tid;
    int pagemap;
    uint64_t pmd_size;
};

struct page_size_query {
    uint64_t address;
    uint64_t start, end; // its mapping, as far as we know
    uint64_t mapped_at;  // whatever was seen before this may be of another mapping
    const struct thp_changes *changes;
};

struct studied_range {
    uint64_t start, end;
    uint64_t asked_at;
    enum page_class throughout;
};

// All zeros knows nothing.
struct page_size_fallback {
    VECTOR(struct studied_range) ranges;
    struct map verdicts; // by a block's address and first frame
    struct rate_limiter urgent, routine;
    uint64_t studied_at;
};

void page_size_fallback_deinit(struct page_size_fallback *fallback);
enum page_class fallback_page_class_at(struct page_size_fallback *fallback,
                                       const struct page_tables *tables,
                                       const struct page_size_query *query);
enum page_class fallback_page_class_throughout(struct page_size_fallback *fallback,
                                               const struct page_tables *tables,
                                               const struct page_size_query *query);
