// Hugetlb pages that are added to the machine's pool for one run, and taken out again.
#pragma once

#include "actions/guardian.h"

#include <glob.h>

// All zeros is none.
struct reservation {
    glob_t parts;       // the pool's folder for each node, or its only one
    struct loan *loans; // one for each, in memory that the guardian shares
    struct guardian guardian;
};

// The pages of the PMD size that the pool lacks, if so many are to be free.
uint64_t pool_shortfall(uint64_t pages);
// The size that the pool then needs, or 0 if it lacks none.
uint64_t pool_total_for(uint64_t pages);
// A line for a shell that gives it that size. Free it.
char *pool_command(uint64_t total);
// Why we cannot change the pool, as an error; or NULL.
MUST_CHECK struct error *pool_check_rights(void);
// Makes up the shortfall. This forks a guardian, which waits for the jobs that are prepared later.
MUST_CHECK struct error *reservation_init(struct reservation *reservation, uint64_t pages);
void reservation_deinit(struct reservation *reservation);
