// Counters over the intervals of a run, in Prometheus's text format.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/query/intervals.h"

enum {
    PROMETHEUS_CGROUPS = 500
};

// A cgroup's series go after this long without a sample, which makes room for others.
#define PROMETHEUS_IDLE_TIME (900 * SECOND)

struct prometheus;

// Cgroups past the limit are counted together as "other".
struct prometheus *prometheus_create(size_t cgroup_limit);
void prometheus_destroy(struct prometheus *metrics);
// The interval's result must be by cgroup, with split_sizes.
void prometheus_add(struct prometheus *metrics, const struct interval *interval);
// After at least one interval. `catalog` is the latest one's.
void prometheus_append(struct buffer *out, const struct prometheus *metrics,
                       const struct catalog *catalog);
