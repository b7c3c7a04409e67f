// What a reader holds at most. pagesnoop-report(1) states these.
#pragma once

#include "pagesnoop/base/error.h"

#define MOST_ROWS 10000000
#define MOST_PAGE_GROUPS 5000000 // see query/page_set.h
#define MOST_DIFF_ROWS 1000000
#define MOST_ADVICE_BLOCKS 2000000
#define MOST_ADVICE_PAGES 10000000
#define MOST_DESCRIPTIONS 5000000

// NULL if `count` is within the limit. `what` is a plural noun.
MUST_CHECK struct error *limit_check(uint64_t count, uint64_t limit, const char *what,
                                     const char *way_round);
