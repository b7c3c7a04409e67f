// Prometheus's text format: counters over the intervals of a run, and the machine's memory.
#pragma once

#include "pagesnoop/advice/machine_usage.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/query/intervals.h"

enum {
    PROMETHEUS_CGROUPS = 500
};

// A cgroup's series go after this long without a sample, which makes room for others.
#define PROMETHEUS_IDLE_TIME (900 * SECOND)

// Cgroups past the limit are counted together as "other". The filter may be NULL.
struct interval_aggregator *prometheus_create(size_t cgroup_limit, const struct filter *filter);
void prometheus_destroy(struct interval_aggregator *aggregator);

// Services past the limit are counted together as "other". Free it.
char *prometheus_of_machine(const struct machine_usage *usage, size_t limit);
