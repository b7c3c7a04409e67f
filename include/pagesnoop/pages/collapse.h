// Makes blocks of another process huge, and small again, with process_madvise.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/host/mounts.h"
#include "pagesnoop/model/outcome.h"
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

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

// Whether the kernel collapses only blocks that have a writable page, which a fork leaves none of.
// The first call tries it on a block of our own. False if that settles nothing.
bool collapse_needs_a_write(void);

// Asks for a huge page to be split. The kernel passes in silence over one that is locked or shared.
// Returns whether the kernel now shows it on base pages.
bool split_block(const struct collapser *collapser, uint64_t address);

// What backs an aligned block now.
struct block_look {
    bool is_gone;      // the process has exited, or runs another program
    bool is_huge;      // always false where the kernel cannot show it
    uint64_t resident; // bytes, without the shared zero page where the kernel can show that
};

struct block_look look_at_block(const struct collapser *collapser, uint64_t address);
// Whether another process maps some of its pages too, as after a fork.
bool block_is_shared(const struct collapser *collapser, uint64_t address);
