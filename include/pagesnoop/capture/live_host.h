// Looking at sampled processes on this machine. The stream runs some milliseconds behind them, so
// these are only observations: capture/placer.h decides whether they still apply to a sample.
#pragma once

#include "pagesnoop/capture/admission.h"
#include "pagesnoop/capture/process.h"
#include "pagesnoop/capture/snapshots.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/folios.h"
#include "pagesnoop/host/memory.h"

// What was seen of one sample's address.
struct observation {
    enum leaf leaf;
    uint64_t folio_size;
    int node; // or -1
    // /proc differs from the table: by this mapping, which the observation owns, or by having none.
    bool corrects;
    struct vma *correction;
};

struct known_leaf {
    uint64_t process, start;
    uint64_t round, seen_at;
    enum leaf leaf;
};

struct known_page {
    uint64_t process, start, round;
    bool asked_folio, asked_node;
    int node;
    uint64_t folio_size;
};

enum {
    KNOWN_LEAVES = 4096,
    KNOWN_PAGES = 256
};

struct live_host {
    struct admission *admission;
    struct cgroup_hierarchy hierarchy; // its mount is NULL if there is none
    struct filesystems *filesystems;
    struct snapshots *snapshots; // or NULL
    struct folio_reader folios;
    uint64_t base_page_size, pmd_size;
    bool can_query;
    int only_node; // or -1 on a machine with several

    // Within one round, one look serves every sample, since all were taken before it.
    uint64_t round, round_start;
    struct map checked_areas;
    struct known_leaf known_leaves[KNOWN_LEAVES];
    struct known_page known_pages[KNOWN_PAGES];
    struct budget mapping_walks;
    uint64_t page_looks_paid_to; // each look at a single page moves this time on
};

struct live_host *live_host_create(struct admission *admission);
void live_host_destroy(struct live_host *live);
void live_host_begin_round(struct live_host *live);

struct memory *live_host_memory(struct live_host *live, struct tracked_process *process);
enum leaf live_host_leaf(struct live_host *live, struct tracked_process *process, uint64_t address);
// `area` is where the table puts the sample's address, or NULL. `columns` says what is wanted.
struct observation live_host_observe(struct live_host *live, struct tracked_process *process,
                                     const struct area *area, const struct sample *sample,
                                     uint64_t time, uint32_t columns);
void observation_deinit(struct observation *observation);
