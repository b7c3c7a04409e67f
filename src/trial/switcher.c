#include "pagesnoop/trial/switcher.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/collapse.h"
#include "pagesnoop/pages/pagemap.h"

#include <poll.h>
#include <unistd.h>

#define RESTORE_TIME (5 * SECOND)

enum {
    TOLERATED_PART = 20,
    RETRY_MICROSECONDS = 50000
};

struct tried_process {
    struct collapser collapser;
    uint64_t huge_at_start; // bytes; for kernels that cannot show single blocks
};

static uint64_t huge_bytes_of(const struct tried_process *process)
{
    AUTO_FREE char *text = proc_read(process->collapser.pid, "smaps_rollup");
    return field_in_text(text, "AnonHugePages").value + field_in_text(text, "FilePmdMapped").value;
}

static struct error *open_process(struct switcher *switcher, pid_t pid,
                                  struct tried_process **process)
{
    if ((*process = map_pointer(&switcher->processes, pid, 0)))
        return NULL;
    *process = map_slot(&switcher->processes, pid, 0)->pointer = xcalloc(1, sizeof(**process));
    TRY(collapser_init(&(*process)->collapser, pid));
    (*process)->huge_at_start = pagemap_can_scan() ? 0 : huge_bytes_of(*process);
    return NULL;
}

void switcher_deinit(struct switcher *switcher)
{
    MAP_FOR_EACH(entry, &switcher->processes)
        collapser_deinit(&((struct tried_process *)entry->value.pointer)->collapser);
    map_free_all(&switcher->processes);
    map_deinit(&switcher->indexes);
    VECTOR_FREE(&switcher->blocks);
}

struct error *switcher_add(struct switcher *switcher, pid_t pid, uint64_t address)
{
    struct tried_block block = {.address = address};
    TRY(open_process(switcher, pid, &block.process));
    block.resident = look_at_block(&block.process->collapser, address).resident;
    VECTOR_PUSH(&switcher->blocks, block);
    map_slot(&switcher->indexes, pid, address / machine_pmd_size())->number =
        switcher->blocks.count;
    switcher->active++;
    switcher->is_huge = switcher->starts_huge;
    return NULL;
}

struct tried_block *switcher_find(const struct switcher *switcher, uint64_t pid, uint64_t address)
{
    const union map_value *index = map_find(&switcher->indexes, pid, address / machine_pmd_size());
    return index ? &switcher->blocks.items[index->number - 1] : NULL;
}

struct error *switcher_is_shared(struct switcher *switcher, pid_t pid, uint64_t start, uint64_t end,
                                 bool *is_shared)
{
    struct tried_process *process = NULL;
    TRY(open_process(switcher, pid, &process));
    for (*is_shared = false; start < end && !*is_shared; start += machine_pmd_size())
        *is_shared = block_is_shared(&process->collapser, start);
    return NULL;
}

void switcher_drop(struct switcher *switcher, struct tried_block *block)
{
    switcher->active -= !block->is_dropped;
    block->is_dropped = true;
    block->is_changed = false;
}

// Returns whether it is now as asked for, as far as the kernel shows.
static bool move_block(const struct tried_block *block, bool huge)
{
    const struct collapser *collapser = &block->process->collapser;
    if (huge)
        return collapse_block(collapser, block->address) <= OUTCOME_UNVERIFIED;
    if (!pagemap_can_scan() && block_is_shared(collapser, block->address))
        return false;
    return split_block(collapser, block->address);
}

static void set_block(struct switcher *switcher, struct tried_block *block, bool huge)
{
    const struct collapser *collapser = &block->process->collapser;
    struct block_look look = look_at_block(collapser, block->address);
    bool is_a_change = huge != switcher->starts_huge;
    switcher->target_is_gone |= look.is_gone;
    if (look.is_gone || (!look.resident && !block->is_changed && block->resident) ||
        (is_a_change && pagemap_can_scan() && look.is_huge == huge))
        switcher_drop(switcher, block);
    else if (!is_a_change)
        block->is_changed = !move_block(block, huge);
    else if (!block_is_shared(collapser, block->address))
        block->is_changed = move_block(block, huge);
    if (!huge && look.is_huge && !block->is_dropped) {
        look = look_at_block(collapser, block->address);
        block->zeros = look.is_gone ? 0 : block->resident - min_u64(block->resident, look.resident);
    }
}

void switcher_set(struct switcher *switcher, bool huge, int cancel_fd)
{
    switcher->is_huge = huge;
    VECTOR_FOR_EACH(block, &switcher->blocks) {
        if (poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, 0) > 0)
            return;
        if (!block->is_dropped && block->is_changed != (huge != switcher->starts_huge))
            set_block(switcher, block, huge);
    }
}

// How many of the blocks are on the other page size than they were found on.
static size_t count_changed(struct switcher *switcher)
{
    int64_t growth = 0, changed = 0;
    VECTOR_FOR_EACH(block, &switcher->blocks) {
        if (block->is_dropped)
            continue;
        struct block_look look = look_at_block(&block->process->collapser, block->address);
        switcher->target_is_gone |= look.is_gone;
        changed += !look.is_gone && look.is_huge != switcher->starts_huge;
    }
    if (pagemap_can_scan() || switcher->target_is_gone)
        return (size_t)changed;
    MAP_FOR_EACH(entry, &switcher->processes) {
        const struct tried_process *process = entry->value.pointer;
        growth += (int64_t)(huge_bytes_of(process) - process->huge_at_start);
    }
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

uint64_t switcher_resident(const struct switcher *switcher, bool as_found)
{
    uint64_t bytes = 0;
    VECTOR_FOR_EACH(block, &switcher->blocks)
        if (!block->is_dropped)
            bytes += as_found ? block->resident
                              : look_at_block(&block->process->collapser, block->address).resident;
    return bytes;
}

uint64_t switcher_zeros(const struct switcher *switcher)
{
    uint64_t bytes = 0;
    VECTOR_FOR_EACH(block, &switcher->blocks)
        bytes += block->zeros;
    return bytes;
}

bool switcher_was_emptied(const struct switcher *switcher)
{
    size_t emptied = 0;
    VECTOR_FOR_EACH(block, &switcher->blocks)
        emptied += block->zeros && block->zeros == block->resident;
    return 2 * emptied > switcher->blocks.count;
}

struct leftovers switcher_restore(struct switcher *switcher)
{
    struct leftovers left = {0};
    for (uint64_t deadline = clock_now() + RESTORE_TIME;; usleep(RETRY_MICROSECONDS)) {
        switcher_set(switcher, switcher->starts_huge, -1);
        left.changed = 0;
        VECTOR_FOR_EACH(block, &switcher->blocks)
            left.changed += block->is_changed ? machine_pmd_size() : 0;
        if (!left.changed || clock_now() > deadline)
            break;
    }
    if (!pagemap_can_scan() && !switcher->target_is_gone)
        left.changed = max_u64(left.changed, count_changed(switcher) * machine_pmd_size());
    uint64_t now = switcher_resident(switcher, false), before = switcher_resident(switcher, true);
    left.filled = now - min_u64(now, before);
    return left;
}
