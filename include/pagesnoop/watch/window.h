// A sink that gathers the heat of a live stream's latest samples, for another thread to take.
#pragma once

#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/watch/pacer.h"

#include <pthread.h>

struct window {
    struct sink sink;
    int ready_fd;         // an eventfd, raised by each batch
    pthread_mutex_t lock; // of all below
    struct collector collector;
    struct tally tally;
    struct heat heat;
    uint64_t start_time; // in the stream
    struct map familiar; // as keys: the (holder, block) of the samples that were last taken
    struct glance latest, whole;
    size_t warnings_given;
};

// A window's samples, with the facts that they refer to. All zeros is empty.
struct taken_window {
    struct heat heat;
    struct catalog catalog;
    struct glance seen; // `novel` is the samples on base pages that had a block to themselves
};

// It must not move afterwards. Without `weighs`, every sample counts alike.
MUST_CHECK struct error *window_init(struct window *window, bool weighs);
void window_deinit(struct window *window);

// The samples since the last call, and those since the window began.
void window_glance(struct window *window, struct glance *latest, struct glance *whole);
// Both begin a new window.
void window_restart(struct window *window);
void window_take(struct window *window, struct taken_window *taken);
void taken_window_deinit(struct taken_window *taken);
// The stream's next warning, or NULL. Free it.
char *window_next_warning(struct window *window);
