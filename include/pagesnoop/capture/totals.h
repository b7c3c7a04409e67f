// The target's totals. Counting events give its CPU time exactly but cannot tell user from system
// time; the scheduler's coarser accounts give that proportion.
#pragma once

#include "pagesnoop/capture/attach.h"
#include "pagesnoop/host/cpu_time.h"

struct tally {
    const struct target *target;
    const struct attachment *attachment;
    struct map accounts; // by pid, tid or cgroup index
};

// Reads where the accounts stand at the start.
void tally_init(struct tally *tally, const struct target *target,
                const struct attachment *attachment);
void tally_deinit(struct tally *tally);
// Brings the accounts up to date. `processes` are those that a task target has now.
void tally_update(struct tally *tally, const pid_vector *processes);
// Gives the last figures of a process that we have waited for.
void tally_settle(struct tally *tally, pid_t pid, struct cpu_time time);
struct totals tally_totals(const struct tally *tally, const struct events *events,
                           const struct admission *admission);
