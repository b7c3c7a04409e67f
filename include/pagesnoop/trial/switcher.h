// The blocks of a trial, which it moves between huge and base pages.
#pragma once

#include "pagesnoop/pages/changer.h"

struct tried_block {
    struct changed_process *process;
    uint64_t address;
    double weight;     // of the survey's samples there
    uint64_t resident; // bytes, as it was found
    uint64_t extra;    // bytes that its last collapse added
    bool is_changed;   // by us, from how it was found; set before the change begins
    bool was_changed;  // at least once
    bool is_astray;    // it was not as we had left it, so its pages may be elsewhere now
    bool is_dropped;   // it no longer takes part
};

// What takes no part, for one reason.
struct omission {
    uint64_t bytes;
    double weight;
};

// Set the first two; the rest start as zeros.
struct switcher {
    struct changer *changer;
    bool starts_huge;
    bool is_huge; // the state that was last asked for
    VECTOR(struct tried_block) blocks;
    bool is_shared;     // the blocks are in memory that a fork shares
    struct map indexes; // (pid, block number) to an index plus 1
    pid_vector owners;
    uint64_t huge_at_start; // the owners' bytes, for kernels that cannot show single blocks
    size_t active;          // blocks that are not dropped
    struct omission omissions[OUTCOME_COUNT];
    enum outcome obstacle; // the last that kept a block from moving in the last switch
    bool target_is_gone;
};

// Changes nothing in the target.
void switcher_deinit(struct switcher *switcher);
void switcher_add(struct switcher *switcher, pid_t pid, uint64_t address, double weight);
void switcher_omit(struct switcher *switcher, enum outcome reason, uint64_t bytes, double weight);
// Ends the adding. A process that is forked afterwards sees which blocks are changed.
MUST_CHECK struct error *switcher_seal(struct switcher *switcher);
// NULL if the address is in no block.
struct tried_block *switcher_find(const struct switcher *switcher, uint64_t pid, uint64_t address);
// Moves the blocks, unless `cancel_fd` becomes readable. A block that can no longer be put back, or
// that the target or the kernel has moved, is dropped.
void switcher_set(struct switcher *switcher, bool huge, int cancel_fd);
// Whether nearly all blocks are as was last asked for.
bool switcher_holds(struct switcher *switcher);
