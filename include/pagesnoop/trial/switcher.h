// The blocks of a trial, which it moves between huge and base pages and puts back at the end.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"

#include <sys/types.h>

struct tried_block {
    struct tried_process *process;
    uint64_t address;
    uint64_t resident; // bytes, as it was found
    uint64_t zeros;    // bytes of those that the kernel gave up at the last split
    bool is_changed;   // by us, from how it was found
    bool is_dropped;   // it no longer takes part
};

// Set `starts_huge`; the rest start as zeros.
struct switcher {
    bool starts_huge;
    bool is_huge; // the state that was last asked for
    VECTOR(struct tried_block) blocks;
    struct map processes; // by pid
    struct map indexes;   // (pid, block number) to an index plus 1
    size_t active;        // blocks that are not dropped
    bool target_is_gone;
};

// What could not be put back, in bytes.
struct leftovers {
    uint64_t changed; // still on the other page size
    uint64_t filled;  // holes that stay resident
};

// Changes nothing in the target.
void switcher_deinit(struct switcher *switcher);
MUST_CHECK struct error *switcher_add(struct switcher *switcher, pid_t pid, uint64_t address);
// NULL if the address is in no block.
struct tried_block *switcher_find(const struct switcher *switcher, uint64_t pid, uint64_t address);
// Whether another process maps pages of the range. Then a change could not be undone.
MUST_CHECK struct error *switcher_is_shared(struct switcher *switcher, pid_t pid, uint64_t start,
                                            uint64_t end, bool *is_shared);
void switcher_drop(struct switcher *switcher, struct tried_block *block);
// Moves the blocks, unless `cancel_fd` becomes readable. A block that the target or the kernel has
// moved by itself is dropped.
void switcher_set(struct switcher *switcher, bool huge, int cancel_fd);
// Whether nearly all blocks are as was last asked for.
bool switcher_holds(struct switcher *switcher);
// The bytes of the blocks that are resident now, and as they were found.
uint64_t switcher_resident(const struct switcher *switcher, bool as_found);
// The bytes that splits gave up because they held only zeros, in dropped blocks too.
uint64_t switcher_zeros(const struct switcher *switcher);
// Whether that was all that most blocks held.
bool switcher_was_emptied(const struct switcher *switcher);
// Tries for some seconds, as a child of the target may hold the pages meanwhile.
struct leftovers switcher_restore(struct switcher *switcher);
