#include "pagesnoop/pages/changer.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/descriptor_limit.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/process_lock.h"

#include <errno.h>

struct error *changer_add_cgroup(struct changer *changer, const char *name)
{
    if (!changer->hierarchy.mount)
        TRY(cgroup_hierarchy_init(&changer->hierarchy));
    char *path = NULL;
    TRY(cgroup_find(&changer->hierarchy, name, &path));
    VECTOR_PUSH(&changer->cgroups, path);
    return NULL;
}

void changer_list_family(struct changer *changer, pid_vector *family)
{
    if (!changer->family.searched_at) {
        changer->family.adopts_children = !changer->no_children;
        VECTOR_FOR_EACH(pid, changer->roots)
            family_add(&changer->family, *pid);
    }
    if (changer->family.members.count)
        family_search(&changer->family);
    VECTOR_FOR_EACH(pid, &changer->family.members)
        VECTOR_PUSH(family, *pid);
    pid_vector members = {0};
    VECTOR_FOR_EACH(path, &changer->cgroups)
        cgroup_list_processes(&changer->hierarchy, *path, true, &members);
    VECTOR_FOR_EACH(pid, &members)
        if (*pid != getpid())
            VECTOR_PUSH(family, *pid);
    VECTOR_FREE(&members);
}

// A process that is gone, or that we may not change, needs no lock.
static struct error *lock(struct changer *changer, pid_t pid)
{
    if (changer->dry_run || map_find(&changer->locks, pid, 0))
        return NULL;
    pid_t holder = 0;
    int fd = process_lock(pid, &holder);
    if (fd >= 0)
        map_slot(&changer->locks, pid, 0)->number = (uint64_t)fd;
    else if (errno == EWOULDBLOCK)
        return error_hint(
            error_new("another trial, promote or demote (pid %d) is at work on process %d", holder,
                      pid),
            "wait until it has ended; nothing was changed");
    else if (errno != ENOENT && errno != ESRCH && errno != EACCES)
        return error_errno(errno, "cannot lock process %d", pid);
    return NULL;
}

struct error *changer_lock(struct changer *changer)
{
    pid_vector family = {0};
    changer_list_family(changer, &family);
    descriptor_limit_raise();
    struct error *error = NULL;
    VECTOR_FOR_EACH(pid, &family)
        error = error ?: lock(changer, *pid);
    VECTOR_FREE(&family);
    return error;
}

void changer_allow(struct changer *changer, struct optional max_extra, uint64_t resident)
{
    pid_vector family = {0};
    changer_list_family(changer, &family);
    allowance_init(&changer->allowance, max_extra, resident, &family);
    VECTOR_FREE(&family);
}

static void release_spares(struct changer *changer)
{
    MAP_FOR_EACH(entry, &changer->spares)
        own_huge_page_destroy(TAKE(entry->value.pointer));
}

void changer_deinit(struct changer *changer)
{
    release_spares(changer);
    map_deinit(&changer->spares);
    MAP_FOR_EACH(entry, &changer->processes)
        changed_process_deinit(entry->value.pointer);
    map_free_all(&changer->processes);
    MAP_FOR_EACH(entry, &changer->locks)
        close((int)entry->value.number);
    map_deinit(&changer->locks);
    allowance_deinit(&changer->allowance);
    family_deinit(&changer->family);
    VECTOR_FREE_ALL(&changer->cgroups);
    cgroup_hierarchy_deinit(&changer->hierarchy);
}

static enum outcome refusal_for(int errnum)
{
    return errnum == EPERM || errnum == EACCES ? OUTCOME_DENIED : OUTCOME_GONE;
}

void changed_process_init(struct changed_process *process, pid_t pid)
{
    // The pidfd comes first: from then on the pid cannot stand for another process unnoticed.
    AUTO_ERROR struct error *error = collapser_init(&process->collapser, pid);
    process->refusal = error ? refusal_for(error->errnum) : NO_OBSTACLE;
    examiner_init(&process->examiner, pid);
}

void changed_process_deinit(struct changed_process *process)
{
    collapser_deinit(&process->collapser);
    examiner_deinit(&process->examiner);
}

static bool is_in_family(struct changer *changer, pid_t pid)
{
    pid_vector family = {0};
    changer_list_family(changer, &family);
    bool found = false;
    VECTOR_FOR_EACH(member, &family)
        found |= *member == pid;
    VECTOR_FREE(&family);
    return found;
}

struct changed_process *changer_process(struct changer *changer, pid_t pid)
{
    union map_value *slot = map_slot(&changer->processes, pid, 0);
    if (slot->pointer)
        return slot->pointer;
    struct changed_process *process = slot->pointer = xcalloc(1, sizeof(*process));
    changed_process_init(process, pid);
    if (changer->dry_run && process->examiner.pagemap >= 0)
        process->refusal = NO_OBSTACLE;
    if (!process->refusal && !is_in_family(changer, pid))
        process->refusal = OUTCOME_GONE;
    if (process->refusal)
        return process;
    AUTO_ERROR struct error *error = lock(changer, pid);
    process->refusal = error ? OUTCOME_LOCKED : NO_OBSTACLE;
    allowance_cover(&changer->allowance, pid);
    return process;
}

void changer_forget(struct changer *changer, pid_t pid)
{
    AUTO_FREE struct changed_process *process = map_pointer(&changer->processes, pid, 0);
    if (process)
        changed_process_deinit(process);
    map_remove(&changer->processes, pid, 0);
    const union map_value *held = map_find(&changer->locks, pid, 0);
    if (held)
        close((int)held->number);
    map_remove(&changer->locks, pid, 0);
}

static struct block_contents examine(struct changed_process *process, uint64_t address,
                                     enum inquiry inquiry)
{
    return block_examine(&process->examiner, address, address + machine_pmd_size(), inquiry);
}

struct change changer_admit(struct changer *changer, struct changed_process *process,
                            uint64_t address, enum demand demand)
{
    if (process->refusal)
        return (struct change){.outcome = process->refusal};
    struct block_contents contents =
        examine(process, address, demand == DEMAND_UNDO ? INQUIRY_UNDO : INQUIRY_CHANGE);
    struct block_terms terms = block_judge(&contents, split_frees_zeros());
    enum outcome obstacle = contents.is_huge ? OUTCOME_ALREADY_HUGE : terms.obstacle;
    if (!obstacle && demand == DEMAND_UNDO)
        obstacle = terms.lasting;
    if (!obstacle && demand == DEMAND_NO_COPY && block_is_forked(&contents))
        obstacle = OUTCOME_SHARED;
    return (struct change){obstacle ?: allowance_spend(&changer->allowance, terms.extra), terms};
}

static enum outcome timed_collapse(struct changer *changer, const struct changed_process *process,
                                   uint64_t address)
{
    uint64_t start = clock_now();
    enum outcome outcome = collapse_block(&process->collapser, address);
    changer->allowance.own_time += clock_now() - start;
    return outcome;
}

struct change changer_collapse(struct changer *changer, struct changed_process *process,
                               uint64_t address, enum demand demand)
{
    struct change change = changer_admit(changer, process, address, demand);
    if (change.outcome)
        return change;
    change.outcome = timed_collapse(changer, process, address);
    if (!outcome_is_change(change.outcome) && change.outcome != OUTCOME_NOT_HUGE)
        changer->allowance.spent -= change.terms.extra;
    return change;
}

bool changer_undo_collapse(struct changed_process *process, uint64_t address)
{
    return is_negligible(examine(process, address, INQUIRY_PRICE).shared) &&
           split_block(&process->collapser, address);
}

// A collapse needs a free huge page before it frees the old pages, which then make up the next. So
// one that we hold back on the block's node brings back all that we split.
enum outcome changer_admit_split(struct changer *changer, struct changed_process *process,
                                 uint64_t address)
{
    if (process->refusal)
        return process->refusal;
    struct block_contents contents = examine(process, address, INQUIRY_UNDO);
    struct block_terms terms = block_judge(&contents, split_frees_zeros());
    if (terms.obstacle || terms.lasting)
        return terms.obstacle ?: terms.lasting;
    if (pagemap_can_scan() ? !contents.is_huge : contents.holes)
        return OUTCOME_GONE;
    void **spare = &map_slot(&changer->spares, (uint64_t)contents.node, 0)->pointer;
    if (!*spare && !(*spare = own_huge_page_create(contents.node)))
        return OUTCOME_NO_HUGE_PAGE;
    return allowance_spend(&changer->allowance, 0);
}

enum outcome changer_split(struct changer *changer, struct changed_process *process,
                           uint64_t address)
{
    return changer_admit_split(changer, process, address)
               ?: split_block(&process->collapser, address) ? NO_OBSTACLE
                                                            : OUTCOME_BUSY;
}

enum outcome changer_undo_split(struct changer *changer, struct changed_process *process,
                                uint64_t address)
{
    struct block_contents contents = examine(process, address, INQUIRY_PRICE);
    if (contents.is_huge)
        return OUTCOME_ALREADY_HUGE;
    if (!is_negligible(contents.shared))
        return OUTCOME_SHARED;
    // Holes are the process's own doing, which would have split the huge page too.
    if (contents.kind == BLOCK_GONE || !is_negligible(block_judge(&contents, false).extra))
        return OUTCOME_GONE;
    enum outcome outcome = timed_collapse(changer, process, address);
    if (outcome != OUTCOME_NO_HUGE_PAGE)
        return outcome;
    release_spares(changer);
    return timed_collapse(changer, process, address);
}

enum outcome changer_demote(struct changer *changer, struct changed_process *process,
                            uint64_t address, uint64_t *zeros)
{
    if (process->refusal)
        return process->refusal;
    struct block_contents contents = examine(process, address, INQUIRY_UNDO);
    enum outcome obstacle = block_judge(&contents, true).obstacle;
    *zeros = contents.zeros;
    if (obstacle)
        return obstacle;
    if (!contents.is_huge || contents.kind != BLOCK_PRIVATE)
        return OUTCOME_SKIPPED;
    if (contents.shared)
        return OUTCOME_SHARED;
    if (contents.zeros <= machine_pmd_size() / 2)
        return OUTCOME_SKIPPED;
    if (contents.is_locked)
        return OUTCOME_UNSPLITTABLE;
    if (changer->dry_run)
        return OUTCOME_DRY_RUN;
    return split_block(&process->collapser, address) ? OUTCOME_DEMOTED : OUTCOME_BUSY;
}
