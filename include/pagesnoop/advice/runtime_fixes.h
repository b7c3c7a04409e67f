// How each kind of program comes by huge pages.
#pragma once

#include "pagesnoop/advice/fix.h"

struct runtime {
    const char *name;
    enum owner owner; // of the memory that it manages, or else:
    bool (*manages)(const struct subject *subject);
    // Adds the steps that make it ask for them with MADV_HUGEPAGE, or do without asking.
    void (*ask)(struct fix *fix, const struct subject *subject);
    // Optional: adds the steps that keep it off huge pages.
    void (*refuse)(struct fix *fix, const struct subject *subject);
    const char *caution; // a sentence on why it may be better off without, or NULL
    bool has_own_way;    // `ask` is the whole fix, whatever the reasons
    bool never_asks;     // `ask` changes the machine's policy instead
    bool asks_for_shmem; // `ask` covers its shared memory too
};

// Never NULL: the last resort is for memory of unknown owner.
const struct runtime *runtime_of(const struct subject *subject);

// The same, unless the runtime has asked for huge pages elsewhere in the process: then its setting
// is in effect already, and does not reach this mapping.
const struct runtime *runtime_to_ask(const struct subject *subject);
