// Who holds the pages of the hugetlb pools. Call these in order.
#pragma once

#include "pagesnoop/advice/machine_usage.h"

// Lists the pools, with what is reserved and idle.
void pools_read(struct machine_usage *usage);
void pools_add_mapped(struct machine_usage *usage, uint64_t page_size, const char *cgroup,
                      uint64_t bytes);
// Accounts for the rest. The snapshots must show every hugetlb mapping.
void pools_settle(struct machine_usage *usage, const struct snapshot_index *snapshots);
