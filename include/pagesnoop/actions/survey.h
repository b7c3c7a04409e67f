// A look at the memory of some processes, with no sampling.
#pragma once

#include "pagesnoop/actions/listener.h"
#include "pagesnoop/advice/memory_usage.h"
#include "pagesnoop/host/tasks.h"

// All zeros can be deinitialised. The ids of its processes are their pids.
struct survey {
    struct snapshot_index snapshots;
    size_t unreadable; // processes
};

// Gives it the machine's page sizes and settings, and no process.
void survey_init(struct survey *survey);
void survey_deinit(struct survey *survey);
// Fails if one of the first `named` processes cannot be read, or if none can. Those that exit
// meanwhile are dropped.
MUST_CHECK struct error *survey_add(struct survey *survey, const pid_vector *pids, size_t named,
                                    const struct listener *listener);
// Its memory by mapping. The processes must still run, for shared objects and folios.
void survey_usage(const struct survey *survey, bool merges_objects, struct memory_usage *usage);
