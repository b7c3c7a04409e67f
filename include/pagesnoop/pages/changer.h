// The one way by which a block of another process changes its page size: under the process's lock,
// after a fresh look at the block, and within the allowance.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/family.h"
#include "pagesnoop/pages/allowance.h"
#include "pagesnoop/pages/collapse.h"
#include "pagesnoop/pages/precondition.h"

#define AUTO_CHANGER AUTO(changer_deinit)

struct changed_process {
    struct collapser collapser;
    struct examiner examiner;
    enum outcome refusal;
};

// Set the first three, and add any cgroups; the rest start as zeros.
struct changer {
    const pid_vector *roots;
    bool no_children;
    bool dry_run; // it only admits, which needs neither the lock nor privilege
    struct cgroup_hierarchy hierarchy;
    VECTOR(char *) cgroups; // paths below the mount
    struct family family;   // of the roots
    struct allowance allowance;
    struct map locks;     // pid to a descriptor
    struct map processes; // by pid
    struct map spares;    // node to a huge page of our own
};

struct change {
    enum outcome outcome;
    struct block_terms terms;
};

// Takes in all processes in and below a cgroup, named as cgroup_find has it.
MUST_CHECK struct error *changer_add_cgroup(struct changer *changer, const char *name);
// Takes the locks of the whole family. It is an error if another run holds one.
MUST_CHECK struct error *changer_lock(struct changer *changer);
// Sets the allowance, as allowance_init does. Call it before the functions below.
void changer_allow(struct changer *changer, struct optional max_extra, uint64_t resident);
void changer_deinit(struct changer *changer);

// Appends the roots, their descendants and the members of the cgroups, as they are now.
void changer_list_family(struct changer *changer, pid_vector *family);
// It lasts until changer_forget. A process that has left the family is refused.
struct changed_process *changer_process(struct changer *changer, pid_t pid);
// Lets go of a process and its lock, as a long run must after an exit or an exec.
void changer_forget(struct changer *changer, pid_t pid);

// What a collapse must not do, beyond the obstacles to any change.
enum demand {
    DEMAND_NOTHING,
    DEMAND_UNDO,    // last: a split must bring all back
    DEMAND_NO_COPY, // copy pages that a fork shares
};

static inline bool block_is_forked(const struct block_contents *contents)
{
    return contents->kind == BLOCK_PRIVATE && !is_negligible(contents->shared);
}

// Decides on a collapse, and spends its price if the outcome is NO_OBSTACLE.
struct change changer_admit(struct changer *changer, struct changed_process *process,
                            uint64_t address, enum demand demand);
// The same, and carries it out.
struct change changer_collapse(struct changer *changer, struct changed_process *process,
                               uint64_t address, enum demand demand);
// Splits a block that we collapsed, and returns whether that could be done.
bool changer_undo_collapse(struct changed_process *process, uint64_t address);

// Whether a huge page could be split and made again.
enum outcome changer_admit_split(struct changer *changer, struct changed_process *process,
                                 uint64_t address);
// The same, and splits it.
enum outcome changer_split(struct changer *changer, struct changed_process *process,
                           uint64_t address);
// Collapses a block that we split, unless that would now cost memory.
enum outcome changer_undo_split(struct changer *changer, struct changed_process *process,
                                uint64_t address);

// Splits a private huge page for good, if it is mostly zeros. That is OUTCOME_DEMOTED, or
// OUTCOME_DRY_RUN; any other block is OUTCOME_SKIPPED. `zeros` takes the bytes that were found.
enum outcome changer_demote(struct changer *changer, struct changed_process *process,
                            uint64_t address, uint64_t *zeros);

// Outside the family and without the lock, for a process that inherited changed blocks.
void changed_process_init(struct changed_process *process, pid_t pid);
void changed_process_deinit(struct changed_process *process);
