// From the kernel's cgroup ids in samples to paths and published ids.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/model/publisher.h"

struct tracked_cgroup {
    char *path;  // NULL if it could not be found
    uint64_t id; // 0 until it is published
    uint64_t seen_at, next_search;
};

struct cgroup_ids {
    const struct cgroup_hierarchy *hierarchy; // NULL where only records can name a cgroup
    const struct clock *clock;
    struct map by_kernel_id;
    struct rate_limiter walks;
    uint64_t next_sweep;
    size_t announced_bytes; // of the paths that records gave
    // Until a controller has once been enabled, a v2 hierarchy gives its cgroups no perf state, and
    // every sample names the root. Then /proc is asked instead.
    bool samples_may_be_blind;
    struct map cgroup_of_thread;
    uint64_t threads_expire;
};

void cgroup_ids_init(struct cgroup_ids *cgroups, const struct cgroup_hierarchy *hierarchy,
                     const struct clock *clock);

void cgroup_ids_deinit(struct cgroup_ids *cgroups);
// Applies a PERF_RECORD_CGROUP.
void cgroup_ids_announce(struct cgroup_ids *cgroups, uint64_t kernel_id, const char *path,
                         uint64_t time);
// NULL if it is unknown. `tid` was in it at `time`.
struct tracked_cgroup *cgroup_ids_find(struct cgroup_ids *cgroups, uint64_t kernel_id, pid_t tid,
                                       uint64_t time);
uint64_t cgroup_ids_publish(struct tracked_cgroup *cgroup, struct publisher *publisher);
// The bytes that it takes where only records name cgroups, roughly.
size_t cgroup_ids_footprint(const struct cgroup_ids *cgroups);
// Forgets the cgroups that have gone unsampled for a while; they are found again if need be.
void cgroup_ids_sweep(struct cgroup_ids *cgroups, struct publisher *publisher, uint64_t time);
