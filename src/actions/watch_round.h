// One ranking of a watcher: the advice on a window of samples, with a fresh look at the processes.
#pragma once

#include "actions/block_order.h"
#include "pagesnoop/watch/window.h"

// All zeros can be deinitialised.
struct watch_round {
    struct taken_window window;
    struct snapshot_index snapshots;
    pid_vector scanned;
    struct advice advice;
    planned_blocks blocks;
    bool missed_object; // the process through which it was to be seen had gone
};

// It must not move afterwards.
void watch_round_init(struct watch_round *round, struct window *window);
void watch_round_deinit(struct watch_round *round);
