// Gathers the evidence for a mapping's owner from a live process.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/pipeline/process.h"

// What was lately learnt of some processes. All zeros is empty.
struct owner_lookup {
    struct known_program {
        uint64_t process, until; // libraries can be loaded at any time
        pid_t tid;
        char *executable;
        struct buffer runtimes;
    } programs[64];
};

void owner_lookup_deinit(struct owner_lookup *lookup);
// The name of the owner, or NULL.
const char *owner_lookup_find(struct owner_lookup *lookup, const struct tracked_process *process,
                              const struct mapping *mapping, int pagemap);
