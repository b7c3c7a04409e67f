// Looking at sampled processes on this machine. The stream runs some milliseconds behind them, so
// these are only observations: pipeline/placer.h decides whether they still apply to a sample.
#pragma once

#include "pagesnoop/capture/snapshots.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/folios.h"
#include "pagesnoop/host/memory.h"
#include "pagesnoop/pipeline/process.h"
#include "pagesnoop/pipeline/target_filter.h"

// What was seen of one sample's address.
struct observation {
    enum page_class page_class;
    uint64_t folio_size;
    int node; // or -1
    // /proc differs from the table: by this mapping, which the observation owns, or by having none.
    bool corrects;
    struct vma *correction;
};

struct known_class {
    uint64_t process, start;
    uint64_t round, seen_at;
    enum page_class page_class;
};

struct known_page {
    uint64_t process, start, round;
    bool asked_folio, asked_node;
    int node;
    uint64_t folio_size;
};

enum {
    KNOWN_CLASSES = 4096,
    KNOWN_PAGES = 256
};

struct live_host {
    struct target_filter *filter;
    struct cgroup_hierarchy hierarchy; // its mount is NULL if there is none
    struct filesystems *filesystems;
    struct snapshots *snapshots; // or NULL
    struct folio_reader folios;
    uint64_t base_page_size, pmd_size;
    bool can_query;
    int only_node; // or -1 on a machine with several

    // Within one round, one look serves every sample, since all were taken before it.
    uint64_t round, round_start;
    struct map checked_ranges;
    struct known_class known_classes[KNOWN_CLASSES];
    struct known_page known_pages[KNOWN_PAGES];
    struct rate_limiter mapping_walks;
    uint64_t page_looks_paid_to; // each look at a single page moves this time on
};

struct live_host *live_host_create(struct target_filter *filter);
void live_host_destroy(struct live_host *live);
void live_host_begin_round(struct live_host *live);

struct memory *live_host_memory(struct live_host *live, struct tracked_process *process);
enum page_class live_host_page_class(struct live_host *live, struct tracked_process *process,
                                     uint64_t address);
// `range` is where the table puts the sample's address, or NULL. `columns` says what is wanted.
struct observation live_host_observe(struct live_host *live, struct tracked_process *process,
                                     const struct mapping_range *range, const struct sample *sample,
                                     uint64_t time, uint32_t columns);
void observation_deinit(struct observation *observation);
