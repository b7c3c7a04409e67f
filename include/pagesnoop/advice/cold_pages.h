// The reverse of advice: huge pages on which no sample fell.
#pragma once

#include "pagesnoop/advice/sampled_mappings.h"

struct cold_mapping {
    struct subject subject;
    uint64_t bytes; // of its huge pages without a sample
    bool has_fix;   // the advice sets it
};

typedef VECTOR(struct cold_mapping) cold_list;

// Appends, largest first, the mappings where more huge pages went unsampled than chance explains,
// and at least a tenth of them or 1 GiB. A shared object appears once. A mapping in which a
// noticeable share of all samples has no address is left out: those may lie anywhere in it.
void find_cold_mappings(const struct sampled_mappings *sampled_mappings,
                        const struct event_heat *heat, const struct catalog *catalog,
                        const struct snapshot_index *snapshots, cold_list *cold);
