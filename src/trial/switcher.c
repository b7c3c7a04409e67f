#include "pagesnoop/trial/switcher.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/census.h"

#include <errno.h>
#include <poll.h>

enum {
    TOLERATED_PART = 20
};

static uint64_t owners_huge_bytes(const struct switcher *switcher)
{
    struct census census = {0};
    VECTOR_FOR_EACH(pid, &switcher->owners)
        census_add(&census, *pid);
    return census.huge;
}

void switcher_deinit(struct switcher *switcher)
{
    if (switcher->is_shared)
        munmap(TAKE(switcher->blocks.items), switcher->blocks.count * sizeof(struct tried_block));
    VECTOR_FREE(&switcher->blocks);
    VECTOR_FREE(&switcher->owners);
    map_deinit(&switcher->indexes);
}

void switcher_add(struct switcher *switcher, pid_t pid, uint64_t address, double weight)
{
    struct changed_process *process = changer_process(switcher->changer, pid);
    VECTOR_PUSH(
        &switcher->blocks,
        (struct tried_block){process, address, weight,
                             .resident = look_at_block(&process->collapser, address).resident});
    map_slot(&switcher->indexes, pid, address / machine_pmd_size())->number =
        switcher->blocks.count;
    switcher->active++;
    VECTOR_FOR_EACH(owner, &switcher->owners)
        if (*owner == pid)
            return;
    VECTOR_PUSH(&switcher->owners, pid);
}

void switcher_omit(struct switcher *switcher, enum outcome reason, uint64_t bytes, double weight)
{
    switcher->omissions[reason].bytes += bytes;
    switcher->omissions[reason].weight += weight;
}

struct error *switcher_seal(struct switcher *switcher)
{
    size_t size = switcher->blocks.count * sizeof(struct tried_block);
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_errno(errno, "cannot make the list of blocks");
    memcpy(shared, switcher->blocks.items, size);
    free(switcher->blocks.items);
    switcher->blocks.items = shared;
    switcher->is_shared = true;
    switcher->is_huge = switcher->starts_huge;
    switcher->huge_at_start = pagemap_can_scan() ? 0 : owners_huge_bytes(switcher);
    return NULL;
}

struct tried_block *switcher_find(const struct switcher *switcher, uint64_t pid, uint64_t address)
{
    const union map_value *index = map_find(&switcher->indexes, pid, address / machine_pmd_size());
    return index ? &switcher->blocks.items[index->number - 1] : NULL;
}

static void drop(struct switcher *switcher, struct tried_block *block, enum outcome reason)
{
    switcher_omit(switcher, reason, machine_pmd_size(), block->weight);
    switcher->active--;
    block->is_dropped = true;
}

// A child may exit, and memory come free.
static bool may_pass(enum outcome obstacle)
{
    return obstacle == OUTCOME_SHARED || obstacle == OUTCOME_WRITE_PROTECTED ||
           obstacle == OUTCOME_BUSY || obstacle == OUTCOME_NO_HUGE_PAGE ||
           obstacle == OUTCOME_MEMORY_LIMIT;
}

static void change_block(struct switcher *switcher, struct tried_block *block)
{
    block->is_changed = true;
    struct change change =
        switcher->starts_huge
            ? (struct change){.outcome =
                                  changer_split(switcher->changer, block->process, block->address)}
            : changer_collapse(switcher->changer, block->process, block->address, DEMAND_UNDO);
    // The collapse has then worked, and the target forked, wrote or moved before we looked. What is
    // left of the huge page must be split like any other.
    bool was_overtaken = change.outcome == OUTCOME_NOT_HUGE;
    if (outcome_is_change(change.outcome) || was_overtaken) {
        block->was_changed = true;
        block->is_astray |= was_overtaken;
        block->extra = change.terms.extra;
        return;
    }
    block->is_changed = false;
    switcher->obstacle = change.outcome;
    if (!block->was_changed || !may_pass(change.outcome))
        drop(switcher, block, change.outcome);
}

static void revert_block(struct switcher *switcher, struct tried_block *block)
{
    struct block_look look = look_at_block(&block->process->collapser, block->address);
    switcher->target_is_gone |= look.is_gone;
    enum outcome outcome = OUTCOME_GONE;
    if (look.resident && switcher->starts_huge)
        outcome = changer_undo_split(switcher->changer, block->process, block->address);
    else if (look.resident)
        outcome =
            changer_undo_collapse(block->process, block->address) ? NO_OBSTACLE : OUTCOME_SHARED;
    block->is_astray |= outcome == OUTCOME_GONE || (!switcher->starts_huge && !look.is_huge);
    if (outcome == OUTCOME_GONE) {
        drop(switcher, block, outcome);
    } else if (outcome > OUTCOME_UNVERIFIED) {
        switcher->obstacle = outcome;
        return;
    }
    block->is_changed = false;
    struct allowance *allowance = &switcher->changer->allowance;
    allowance->spent -= min_u64(allowance->spent, block->extra);
}

void switcher_set(struct switcher *switcher, bool huge, int cancel_fd)
{
    bool is_a_change = huge != switcher->starts_huge;
    switcher->is_huge = huge;
    switcher->obstacle = NO_OBSTACLE;
    VECTOR_FOR_EACH(block, &switcher->blocks) {
        if (poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, 0) > 0 ||
            switcher->obstacle == OUTCOME_PRESSURE)
            return;
        if (!block->is_dropped && block->is_changed != is_a_change)
            (is_a_change ? change_block : revert_block)(switcher, block);
    }
}

// How many of the blocks are on the other page size than they were found on.
static size_t count_changed(struct switcher *switcher)
{
    int64_t changed = 0;
    VECTOR_FOR_EACH(block, &switcher->blocks) {
        struct block_look look = look_at_block(&block->process->collapser, block->address);
        switcher->target_is_gone |= look.is_gone;
        changed += !block->is_dropped && !look.is_gone && look.is_huge != switcher->starts_huge;
    }
    if (pagemap_can_scan() || switcher->target_is_gone)
        return (size_t)changed;
    int64_t growth = (int64_t)(owners_huge_bytes(switcher) - switcher->huge_at_start);
    changed = (switcher->starts_huge ? -growth : growth) / (int64_t)machine_pmd_size();
    return changed < 0 ? 0 : min_u64((uint64_t)changed, switcher->active);
}

bool switcher_holds(struct switcher *switcher)
{
    size_t changed = count_changed(switcher);
    size_t wrong =
        switcher->is_huge == switcher->starts_huge ? changed : switcher->active - changed;
    return switcher->active && wrong * TOLERATED_PART <= switcher->active;
}
