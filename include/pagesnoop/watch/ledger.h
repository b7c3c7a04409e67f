// A watcher's account of blocks: how hot each is, which are huge by its doing and at what price,
// and which of those may make way for a better one. It reads no clock: all times are handed to it.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"

#include <sys/types.h>

struct kept_block {
    uint64_t holder, place; // a process and an address, or a shared object and an offset
    bool is_in_object;
    pid_t pid; // the process in which it was last seen, and its address there
    uint64_t address;
    const char *mapping;

    bool is_ours;     // we made it huge, so it takes a share of the budget
    bool is_fixed;    // it cannot make way
    bool has_remains; // it was ours, and the target broke it up without splitting the huge page
    // The bytes that it added, which may outlast the huge page, and those that a split returns.
    uint64_t extra, returnable;
    uint64_t changed_at, counted_at;

    double samples; // of this round, in a block of ours
    double heat;    // samples, decayed
    bool was_displaced;
    unsigned strikes;
    uint64_t retry_at;
};

typedef VECTOR(struct kept_block *) kept_blocks;

// Set the first; the rest start as zeros.
struct ledger {
    size_t budget;     // in blocks; 0 for no limit
    size_t held;       // blocks of ours
    struct map blocks; // (holder, place) to struct kept_block
    unsigned regrets;  // each slows the decay
    uint64_t aged_at, regretted_at;
    kept_blocks victims; // of this round, the coldest first
    size_t next_victim;
    double doubt; // heat that chance may have kept from each of them
};

void ledger_deinit(struct ledger *ledger);
// Finds or adds one. It is valid until the next ledger_begin_round.
struct kept_block *ledger_block(struct ledger *ledger, uint64_t holder, uint64_t place);

static inline bool ledger_is_full(const struct ledger *ledger)
{
    return ledger->budget && ledger->held >= ledger->budget;
}

// A round is these three in turn. First set `samples` in the blocks of ours.
void ledger_begin_round(struct ledger *ledger, bool is_routine, uint64_t now);
// The ranking wants this block, and expects so many samples of it. False if it must wait.
bool ledger_wish(struct ledger *ledger, struct kept_block *block, double samples, uint64_t now);
// `best` is the heat of the hottest wish.
void ledger_find_victims(struct ledger *ledger, double best);

// Lists the blocks to split so that `wish` fits the budget and `shortfall` bytes come back. False,
// with none listed, unless it is clearly better than all of them together.
bool ledger_make_way(struct ledger *ledger, const struct kept_block *wish, uint64_t shortfall,
                     kept_blocks *victims);

void ledger_collapsed(struct ledger *ledger, struct kept_block *block, uint64_t now);
void ledger_displaced(struct ledger *ledger, struct kept_block *block, uint64_t now);
// It is no longer huge, or not ours. A block that keeps being lost is tried ever more rarely.
void ledger_lost(struct ledger *ledger, struct kept_block *block, uint64_t now);
// And so is one that keeps being refused.
void ledger_refused(struct kept_block *block, uint64_t now);
