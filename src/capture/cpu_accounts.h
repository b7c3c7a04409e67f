// The target's totals. Counting events give its CPU time exactly but cannot tell user from system
// time; the scheduler's coarser accounts give that proportion.
#pragma once

#include "capture/attach.h"
#include "pagesnoop/host/cpu_time.h"

struct cpu_accounts {
    const struct target *target;
    const struct attachment *attachment;
    struct map by_id; // by pid, tid or cgroup index
};

// Reads where the accounts stand at the start.
void cpu_accounts_init(struct cpu_accounts *accounts, const struct target *target,
                       const struct attachment *attachment);
void cpu_accounts_deinit(struct cpu_accounts *accounts);
// Brings the accounts up to date. `processes` are those that a task target has now.
void cpu_accounts_update(struct cpu_accounts *accounts, const pid_vector *processes);
// Gives the last figures of a process that we have waited for.
void cpu_accounts_settle(struct cpu_accounts *accounts, pid_t pid, struct cpu_time time);
struct totals cpu_accounts_totals(const struct cpu_accounts *accounts, const struct events *events,
                                  const struct target_filter *filter);
