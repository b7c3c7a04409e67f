// The memory of a whole machine, by service and by hugetlb pool. Sizes are bytes.
#pragma once

#include "pagesnoop/advice/reasons.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/table.h"

// A service or a container. It has its share of each page that others map too, but for hugetlb
// pages, which belong to the lowest pid that maps them.
struct service_usage {
    char *cgroup;
    uint64_t processes;
    uint64_t pid; // of its largest process
    char *comm;
    uint64_t bytes[PAGE_KIND_COUNT];
    uint64_t zero_bytes, unsearched; // as in struct memory_usage
    uint64_t wasted;                 // those of the zeros that `advise` would call so
    unsigned reasons;                // for most of the base pages in its large mappings
};

// They add up to the pool.
enum pool_state {
    POOL_MAPPED,
    POOL_FILES, // of a hugetlbfs, and no process has a page of them mapped
    POOL_OTHER, // in use, as by a detached SysV segment or a process that we cannot see
    POOL_RESERVED,
    POOL_IDLE,
    POOL_STATES
};

extern const char *const pool_state_names[POOL_STATES];

struct pool_node {
    unsigned node;
    uint64_t total, unused;
};

struct pool_holder {
    char *name; // a cgroup, or a file
    bool is_file;
    uint64_t bytes;
};

struct pool_usage {
    uint64_t page_size, total;
    struct optional bytes[POOL_STATES]; // POOL_FILES is unknown unless every process was seen
    VECTOR(struct pool_node) nodes;
    VECTOR(struct pool_holder) holders; // the largest first
};

// All zeros is empty.
struct machine_usage {
    VECTOR(struct service_usage) services; // the largest first
    VECTOR(struct pool_usage) pools;       // by page size
    struct service_usage total;
    uint64_t unreadable; // processes
    bool is_partial;     // there may be more, which /proc does not show
    char *thp_policy;    // or NULL
};

void machine_usage_deinit(struct machine_usage *usage);
// Adds the counts and the sizes.
void service_usage_add(struct service_usage *sum, const struct service_usage *more);
uint64_t service_resident(const struct service_usage *service);
// Unknown if too much could not be searched.
struct optional service_zeros(const struct service_usage *service);
// The columns, a row for each service, and the summary.
void machine_usage_tabulate(const struct machine_usage *usage, struct table *table);
