// Takes the facts of model/snapshot.h while the target lives. Reading them is slow, so it happens
// on a thread of its own, within a share of the time. These calls come from the worker and do not
// wait for that thread, except for snapshots_finish.
#pragma once

#include "pagesnoop/model/publisher.h"

#include <sys/types.h>

struct snapshots;

// `start_time` is the clock_now() that the stream counts from.
struct snapshots *snapshots_create(uint64_t start_time);
void snapshots_destroy(struct snapshots *snapshots);

// The process with this published id has been sampled. Repeated about once a second while it is.
void snapshots_watch(struct snapshots *snapshots, uint64_t process, pid_t pid, pid_t tid);
// It exited or called exec at the clock_now() `time`: whatever was read later is not about it.
void snapshots_forget(struct snapshots *snapshots, uint64_t process, uint64_t time);
// Publishes what was read before the clock_now() `time`, up to which all exits are known.
void snapshots_publish(struct snapshots *snapshots, struct publisher *publisher, uint64_t time);
// Takes a last, brief look at the processes that still live, and publishes everything.
void snapshots_finish(struct snapshots *snapshots, struct publisher *publisher);
