// The memory of some processes in sum, to compare one moment with another.
#pragma once

#include "pagesnoop/base/util.h"

#include <sys/types.h>

enum {
    CENSUS_NODES = 64 // those above count as the last
};

// Sizes are bytes. All zeros is the start.
struct census {
    uint64_t resident; // private memory; a page that several processes map is divided among them
    uint64_t huge;
    uint64_t on_node[CENSUS_NODES]; // on a machine with several
};

// One process's part of all its resident memory but hugetlb.
struct share {
    bool is_known;
    uint64_t proportional;
    bool has_huge; // of either kind
};

struct share share_read(pid_t tid);

// A process that is gone adds nothing.
void census_add(struct census *census, pid_t pid);
void census_add_nodes(struct census *census, pid_t pid);
// The bytes that left one node and came to another.
uint64_t census_moved(const struct census *before, const struct census *after);
// Whether huge memory is the same, and the rest within a hundredth.
bool census_matches(const struct census *before, const struct census *after);
