// Adds up the selected samples by what text calls their memory, such as "Java heap" or "libc.so.6".
#pragma once

#include "pagesnoop/base/string_table.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/size_shares.h"

struct owner_share {
    uint64_t event;
    const char *label; // empty for samples in no mapping
    uint64_t samples;
    double weight;
    size_share_list sizes; // the heaviest first
    // Of its sampled mappings. An address of a process, or a byte of a shared object, counts once.
    uint64_t bytes, processes;
    const char *program; // the name of all those processes, or else empty
};

struct owned_range;

struct owner_shares {
    struct tally tally;
    const struct catalog *catalog;
    VECTOR(struct owner_share) list; // once it has finished: by event, and the heaviest first

    struct map live; // (mapping, event) to its sums, until it ends and its label is final
    struct string_table names;
    struct map indexes;                // (label, event) to an index in `list`, plus 1
    VECTOR(struct owned_range) ranges; // of the processes and shared objects that may get more
};

// Joins the collector's stream, and must not move afterwards.
void owner_shares_init(struct owner_shares *owners, struct collector *collector);
// All zeros needs none, but may have it.
void owner_shares_deinit(struct owner_shares *owners);
void owner_shares_finish(struct owner_shares *owners);
