// A look at the memory of some processes, with no sampling.
#pragma once

#include "pagesnoop/actions/listener.h"
#include "pagesnoop/advice/memory_usage.h"
#include "pagesnoop/host/tasks.h"

// All zeros can be deinitialised. The ids of its processes are their pids.
struct survey {
    struct snapshot_index snapshots;
    size_t unreadable;       // processes
    struct map proportional; // (pid, a mapping's start) to the process's part of its resident bytes
    struct map shares;       // by pid: the same of all its mappings
    // Optional:
    uint64_t deadline;       // the clock_now() after which further processes are left out
    const struct map *minor; // by pid: those whose runtimes and limits do not matter
    bool is_cut_short;
};

// Gives it the machine's page sizes and settings, and no process.
void survey_init(struct survey *survey);
void survey_deinit(struct survey *survey);
// Fails if one of the first `named` processes cannot be read, or if none can. Those that exit
// meanwhile are dropped. `listener` may be NULL.
MUST_CHECK struct error *survey_add(struct survey *survey, const pid_vector *pids, size_t named,
                                    const struct listener *listener);
bool survey_list_pages(const struct mapping_snapshot *mapping, struct page_union *pages);
// Its memory by mapping. The processes must still run, for shared objects and folios.
void survey_usage(const struct survey *survey, bool merges_objects, struct memory_usage *usage);
