// Makes blocks of another process huge, and small again, with process_madvise. It checks
// nothing beforehand: pages/changer.h does.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/outcome.h"
#include "pagesnoop/pages/pagemap.h"
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define AUTO_COLLAPSER AUTO(collapser_deinit)

struct collapser {
    pid_t pid;
    int pidfd, pagemap;
};

// Changes nothing. Fails if the kernel cannot collapse or we may not; deinitialise it even then.
MUST_CHECK struct error *collapser_init(struct collapser *collapser, pid_t pid);
void collapser_deinit(struct collapser *collapser);

// Collapses one aligned block, and looks at the page tables afterwards. Where the kernel cannot
// show them, success is OUTCOME_UNVERIFIED.
enum outcome collapse_block(const struct collapser *collapser, uint64_t address);

// Whether the kernel collapses only blocks that have a writable page, which a fork leaves none of.
// The first call tries it on a block of our own. False if that settles nothing.
bool collapse_needs_a_write(void);

// Asks for a huge page to be split. The kernel passes in silence over one that is locked or shared.
// Returns whether the kernel now shows it on base pages.
bool split_block(const struct collapser *collapser, uint64_t address);
// The same for whatever huge page holds this one base page, even if it is not aligned.
bool split_page(const struct collapser *collapser, uint64_t address);
// Whether a split gives back the base pages that hold only zeros. The first call tries it.
bool split_frees_zeros(void);

// A huge page of our own, on this node unless that is -1; or NULL if none can be had.
void *own_huge_page_create(int node);
void own_huge_page_destroy(void *page);

// What backs an aligned block now.
struct block_look {
    bool is_gone;      // the process has exited, or runs another program
    bool is_huge;      // always false where the kernel cannot show it
    uint64_t resident; // bytes, without the shared zero page where the kernel can show that
};

struct block_look look_at_block(const struct collapser *collapser, uint64_t address);
