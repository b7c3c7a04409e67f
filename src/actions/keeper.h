// Carries out a watcher's rankings, one block at a time, and backs off where it must.
#pragma once

#include "actions/holdings.h"
#include "actions/watch_round.h"
#include "pagesnoop/actions/promoter.h"

struct wish {
    const struct planned_block *planned;
    struct kept_block *block;
};

// Set `limits` and the holdings' changer, and initialise the pacer.
struct keeper {
    struct change_limits limits;
    struct holdings holdings;
    struct pacer pacer;

    bool is_in_round;
    struct watch_round round;
    VECTOR(struct wish) wishes;
    size_t next_wish;
    uint64_t round_ends; // at the latest, since its ranking grows stale
    struct round_result result;
    uint64_t obstacles; // a bit for each outcome that this round has met

    uint64_t resident;
    bool has_backed_off;     // from the pressure that the allowance shows
    uint64_t told;           // a bit for each obstacle that has been reported, and still holds
    struct map told_reasons; // as keys: those for which memory was skipped
    pid_t forked_pid;        // 0, or the process of a block that a fork shared
    uint64_t forked_address;
    uint64_t next_retry; // 0, or when a wanted block that had to wait may be tried
    uint64_t next_guard;
};

void keeper_deinit(struct keeper *keeper);
void keeper_begin_round(struct keeper *keeper, struct window *window);
// Tries the round's next block, or ends the round. Call it no sooner than pacer_next_change says.
void keeper_step(struct keeper *keeper);
// Looks for memory pressure and for the end of a wait. Call it at `next_guard`, or sooner.
void keeper_guard(struct keeper *keeper, uint64_t now);
