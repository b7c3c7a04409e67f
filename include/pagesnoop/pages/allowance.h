// How much a target's memory may grow by our doing, and when that must be taken back.
#pragma once

#include "pagesnoop/host/mounts.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/model/outcome.h"

struct watched_cgroup {
    char *membership;    // as /proc/PID/cgroup has it
    double usual_stalls; // the share of the time, before any change
    uint64_t stall_time; // as read at the window's start
};

// Sizes are bytes. All zeros can be deinitialised.
struct allowance {
    uint64_t max_extra;
    bool is_default; // then it takes only half of the room
    uint64_t swing;  // how far the target is below its peak
    uint64_t room;   // between the peak and the tightest limit
    uint64_t spent;
    uint64_t carried; // the part of `spent` that was in use already when the room was measured

    struct mounts mounts;
    VECTOR(struct watched_cgroup) cgroups;
    uint64_t window_start;
    uint64_t own_time; // that our collapses took in the window: they count as stalls too
    bool is_pressed;
    int64_t room_seen; // at the last look for pressure
};

// Without `max_extra` it is a tenth of `resident`.
void allowance_init(struct allowance *allowance, struct optional max_extra, uint64_t resident,
                    const pid_vector *family);
void allowance_deinit(struct allowance *allowance);
// For a run that lasts: judges the target and its limits afresh, and keeps what has been spent.
// It starts out pressed if the target has been waiting for memory.
void allowance_renew(struct allowance *allowance, struct optional max_extra, uint64_t resident,
                     const pid_vector *family);
// Takes in the limits of a process, before it is changed.
void allowance_cover(struct allowance *allowance, pid_t pid);
// The most that can be spent in all.
uint64_t allowance_total(const struct allowance *allowance);
// Adds to `spent`, or says why not. Even a block that costs nothing needs room for its copy.
enum outcome allowance_spend(struct allowance *allowance, uint64_t extra);
// The least that is left under any limit at this moment; negative within the reserve.
int64_t allowance_room_now(const struct allowance *allowance);
// Whether the target has outgrown the room that was judged by, or waits for memory more than it
// did. Once true, it stays so.
bool allowance_is_pressed(struct allowance *allowance);
