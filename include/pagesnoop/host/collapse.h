// Makes blocks of another process huge, with process_madvise(MADV_COLLAPSE).
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/host/mounts.h"
#include "pagesnoop/model/outcome.h"

#define AUTO_COLLAPSER AUTO(collapser_deinit)

struct collapser {
    pid_t pid;
    int pidfd, pagemap;
    struct mounts mounts;
};

// Changes nothing. Fails if the kernel cannot collapse or we may not; deinitialise it even then.
MUST_CHECK struct error *collapser_init(struct collapser *collapser, pid_t pid);
void collapser_deinit(struct collapser *collapser);

// Collapses one aligned block, unless that would take the process's cgroup too near its limit, and
// looks at the page tables afterwards. Where the kernel cannot show them, success is
// OUTCOME_UNVERIFIED.
enum outcome collapse_block(const struct collapser *collapser, uint64_t address);
