// The advised ranges as the program's user knows them: by owner, and by the fix that they need.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/fix.h"

struct hot_memory {
    char *label;                       // "Python objects"
    const struct advised_range *first; // the most sampled
    // The most sampled that a collapse would put on huge pages, and that it would not; or NULL.
    const struct advised_range *first_reached, *first_unreached;
    struct fix fix;
    uint64_t bytes, reached_bytes;
    double weight, reached_weight;
    bool is_spread;         // over several processes
    uint64_t mapping_holes; // in the whole of their mappings, as far as they are known
};

typedef VECTOR(struct hot_memory) hot_memory_list;

// The most sampled first. It borrows from the advice.
hot_memory_list hot_memory_find(const struct advice *advice);
void hot_memory_deinit(hot_memory_list *list);

// "heap", "anonymous", "libc.so.6": as reports call it. Free it.
char *subject_label(const struct subject *subject);
char *sampled_mapping_label(const struct sampled_mapping *sampled);

// "pagesnoop VERB -p 4121", for the target that was sampled; NULL if none of its ranges' processes
// still runs. Free it.
char *advice_command(const struct advice *advice, const char *verb);
// What keeps the subject's hot memory on huge pages from outside: the watcher's unit for a service,
// or else its command. Free it.
char *watcher_command(const struct advice *advice, const struct subject *subject);
