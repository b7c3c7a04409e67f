// Puts a trial's blocks back, follows those that moved, and measures how well that went.
#pragma once

#include "pagesnoop/pages/census.h"
#include "pagesnoop/trial/switcher.h"

// How a trial left its target. Sizes are bytes.
struct aftermath {
    struct census before, after; // of the blocks' owners and their new children
    uint64_t unrestored;         // known to be on the other page size still
    uint64_t filled;             // more of the blocks is resident than was
    bool is_gone;                // none of those processes is left
};

struct relative {
    pid_t pid;
    uint64_t start_time;
};

struct first_mapping {
    uint64_t start, end;
    bool had_huge_pages;
};

// All zeros can be deinitialised.
struct restoration {
    struct switcher *switcher;
    struct census before;
    VECTOR(struct relative) relatives; // the owners and their new descendants
    struct map elders;                 // the pids of the descendants that were there before
    VECTOR(struct first_mapping) first_mappings; // the owners' resident ones
    uint64_t next_search;
};

// Measures the start. The switcher must have all its blocks.
void restoration_init(struct restoration *restoration, struct switcher *switcher);
void restoration_deinit(struct restoration *restoration);
// Call it now and then: a child that outlives its parent cannot be found afterwards.
void restoration_note_children(struct restoration *restoration);
// Tries for some seconds, as a child of the target may hold the pages meanwhile.
struct aftermath restoration_run(struct restoration *restoration);

bool aftermath_is_clean(const struct aftermath *aftermath);
// A sentence that starts in lower case and has no full stop. Free it.
char *aftermath_describe(const struct aftermath *aftermath, bool started_huge);
