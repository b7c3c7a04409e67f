// Gives mappings their ids when they are first sampled, and keeps their facts up to date.
#pragma once

#include "pagesnoop/pipeline/process.h"

struct published_shared;

struct published_mapping {
    struct mapping fact;
    struct tracked_mapping *mapping;
    struct published_shared *shared;
    unsigned classes_seen; // see struct sample_history
    uint64_t classes_seen_since;
    uint64_t next_bulk_check, bulk_check_interval;
    uint64_t next_owner_check, owner_check_interval;
};

struct mappings {
    struct publisher *publisher;
    uint64_t pmd_size;
    struct map shared; // by device and inode
    // Whether an object keeps its id while nobody maps it, so that a later process joins its row.
    bool keeps_shared;
    uint64_t unmappings, next_purge; // of shared objects by their last process
    uint64_t kernel_id;
};

void mappings_deinit(struct mappings *mappings);

// The mapping of a sampled range, widened to hold it. Instructions and data have one each, so that
// neither changes the other's extent.
struct published_mapping *mappings_sampled(struct mappings *mappings,
                                           struct tracked_process *process,
                                           const struct mapping_range *range, bool is_code);

void mappings_set_bulk(struct mappings *mappings, struct published_mapping *published,
                       enum mapping_bulk bulk);
void mappings_set_owner(struct mappings *mappings, struct published_mapping *published,
                        const char *owner);
// The id of the one mapping that stands for all kernel addresses.
uint64_t mappings_kernel(struct mappings *mappings);
// Retires the process's mappings: all of them, or those that no address space holds any more.
void mappings_retire(struct mappings *mappings, struct tracked_process *process, bool all);
