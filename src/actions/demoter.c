#include "pagesnoop/actions/demoter.h"

#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/pages/census.h"

// For the program to show that it uses the zeros.
#define SETTLING_TIME (500 * MILLISECOND)

enum {
    PILOT_STEP = 32 // one block in so many goes first
};

struct demoter {
    struct changer changer;
    VECTOR(struct demoted_range) blocks; // OUTCOME_INTERRUPTED until their turn comes
    const struct listener *listener;
    sigset_t signals;
    bool is_interrupted;
    uint64_t done;
};

static void demoter_deinit(struct demoter *demoter)
{
    changer_deinit(&demoter->changer);
    VECTOR_FREE(&demoter->blocks);
}

void demote_run_deinit(struct demote_run *run)
{
    VECTOR_FREE(&run->demotion.ranges);
    survey_deinit(&run->survey);
}

static struct error *check_kernel(void)
{
    if (split_frees_zeros())
        return NULL;
    void *page = own_huge_page_create(-1);
    own_huge_page_destroy(page);
    if (!page)
        return error_hint(error_new("cannot tell whether a split gives memory back, for lack of a "
                                    "huge page to try it on; nothing was changed"),
                          "free some memory, or run it where THP is not turned off for pagesnoop");
    return error_hint(error_new("this kernel gives no memory back when it splits a huge page; "
                                "nothing was changed"),
                      "that takes Linux 6.12; pagesnoop advise gives the fix by a restart");
}

static void list_blocks(struct demoter *demoter, const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    const struct snapshot_index *snapshots = subject->snapshots;
    const struct snapshot_range *after = NULL;
    for (const struct snapshot_range *run =
             snapshot_ranges_within(&snapshot_index_process(snapshots, mapping->process)->blocks,
                                    mapping->start, mapping->end, &after);
         run != after; run++)
        for (uint64_t address = run->start; run->state == BLOCK_HUGE && address < run->end;
             address += snapshots->pmd_size)
            VECTOR_PUSH(&demoter->blocks,
                        (struct demoted_range){*subject, address, address + snapshots->pmd_size,
                                               .outcome = OUTCOME_INTERRUPTED});
}

static void plan(struct demoter *demoter, struct demote_run *run)
{
    AUTO_MEMORY_USAGE struct memory_usage usage;
    memory_usage_init(&usage, &run->survey.snapshots, NULL);
    run->demotion.zero_bytes = memory_usage_zeros(&usage);
    VECTOR_FOR_EACH(item, &usage.mappings)
        if (item->subject.mapping->backing == BACKING_ANON &&
            (item->zero_bytes.value || !item->zero_bytes.known))
            list_blocks(demoter, &item->subject);
}

static struct changed_process *process_of(struct demoter *demoter,
                                          const struct demoted_range *block)
{
    return changer_process(&demoter->changer, (pid_t)block->subject.pid);
}

// A signal must not cost the user the account of the changes.
static bool wait_for_signal(struct demoter *demoter, uint64_t time)
{
    struct timespec timeout = {.tv_nsec = demoter->is_interrupted ? 0 : (long)time};
    return demoter->is_interrupted |= sigtimedwait(&demoter->signals, NULL, &timeout) > 0;
}

static void demote_block(struct demoter *demoter, struct demoted_range *block)
{
    if (block->outcome != OUTCOME_INTERRUPTED || wait_for_signal(demoter, 0))
        return;
    uint64_t size = block->end - block->start;
    block->outcome =
        changer_demote(&demoter->changer, process_of(demoter, block), block->start, &block->zeros);
    block->cleared = block->zeros == size ? size : 0;
    block->returned = block->outcome == OUTCOME_DRY_RUN ? block->zeros : 0;
    // A block that a fork shares is not read, so only its mapping tells whether it is of concern.
    const struct mapping_snapshot *mapping = block->subject.mapping;
    if (block->outcome == OUTCOME_SHARED && mapping->zero_bytes.value <= mapping->huge / 2)
        block->outcome = OUTCOME_SKIPPED;
    notify(demoter->listener, NOTICE_PROGRESS, "splitting: looked at %s of %s",
           format_size(demoter->done += size).text, format_size(demoter->blocks.count * size).text);
}

// Returns the bytes that the program has written again. Those that khugepaged filled are not.
static uint64_t measure(struct demoter *demoter, struct demoted_range *block)
{
    if (block->outcome != OUTCOME_DEMOTED)
        return 0;
    struct block_look look = look_at_block(&process_of(demoter, block)->collapser, block->start);
    if (look.is_gone)
        block->outcome = OUTCOME_GONE;
    block->returned =
        look.is_gone ? 0 : min_u64(block->zeros, block->end - block->start - look.resident);
    return look.is_gone || look.is_huge ? 0 : block->zeros - block->returned;
}

// Returns whether any was split.
static bool split_pilots(struct demoter *demoter)
{
    bool any = false;
    size_t pause = 0;
    VECTOR_FOR_EACH(block, &demoter->blocks) {
        if (pause && block[-1].subject.mapping == block->subject.mapping) {
            pause--;
            continue;
        }
        demote_block(demoter, block);
        pause = block->outcome == OUTCOME_DEMOTED ? PILOT_STEP - 1 : 0;
        any |= pause > 0;
    }
    return any;
}

// A mapping that wrote most of its pilots' zeros again is left alone, and gets those blocks back.
static void spare_those_in_use(struct demoter *demoter)
{
    AUTO(map_deinit) struct map zeros = {0};
    AUTO(map_deinit) struct map written = {0};
    VECTOR_FOR_EACH(block, &demoter->blocks) {
        uintptr_t mapping = (uintptr_t)block->subject.mapping;
        map_slot(&written, mapping, 0)->number += measure(demoter, block);
        map_slot(&zeros, mapping, 0)->number +=
            block->outcome == OUTCOME_DEMOTED ? block->zeros : 0;
    }
    VECTOR_FOR_EACH(block, &demoter->blocks) {
        uintptr_t mapping = (uintptr_t)block->subject.mapping;
        if (map_number(&written, mapping, 0) <= map_number(&zeros, mapping, 0) / 2)
            continue;
        if (block->outcome == OUTCOME_DEMOTED &&
            changer_undo_split(&demoter->changer, process_of(demoter, block), block->start) <=
                OUTCOME_ALREADY_HUGE)
            block->outcome = OUTCOME_INTERRUPTED;
        if (block->outcome == OUTCOME_INTERRUPTED)
            *block = (struct demoted_range){block->subject, block->start, block->end,
                                            .outcome = OUTCOME_IN_USE};
    }
}

// A pilot that khugepaged has filled again shows nothing, and needs another turn.
static bool recall_refilled(struct demoter *demoter)
{
    bool any = false;
    VECTOR_FOR_EACH(block, &demoter->blocks) {
        if (block->outcome == OUTCOME_DEMOTED &&
            look_at_block(&process_of(demoter, block)->collapser, block->start).is_huge) {
            block->outcome = OUTCOME_INTERRUPTED;
            any = true;
        }
    }
    return any;
}

static void split_blocks(struct demoter *demoter)
{
    sigset_t previous;
    demoter->signals = ending_signals();
    sigprocmask(SIG_BLOCK, &demoter->signals, &previous);
    bool has_split = split_pilots(demoter);
    if (has_split) {
        wait_for_signal(demoter, SETTLING_TIME);
        if (recall_refilled(demoter) && split_pilots(demoter))
            wait_for_signal(demoter, SETTLING_TIME);
        spare_those_in_use(demoter);
    }
    VECTOR_FOR_EACH(block, &demoter->blocks)
        demote_block(demoter, block);
    wait_for_signal(demoter, has_split ? SETTLING_TIME : 0);
    VECTOR_FOR_EACH(block, &demoter->blocks)
        measure(demoter, block);
    notify_progress_end(demoter->listener);
    sigprocmask(SIG_SETMASK, &previous, NULL);
}

static void join_blocks(const struct demoter *demoter, struct demotion *demotion)
{
    struct demoted_range *last = NULL;
    VECTOR_FOR_EACH(block, &demoter->blocks) {
        if (block->outcome == OUTCOME_SKIPPED)
            continue;
        if (!last || last->subject.mapping != block->subject.mapping || last->end != block->start ||
            last->outcome != block->outcome) {
            VECTOR_PUSH(&demotion->ranges, *block);
            last = &demotion->ranges.items[demotion->ranges.count - 1];
            continue;
        }
        last->end = block->end;
        last->zeros += block->zeros;
        last->returned += block->returned;
        last->cleared += block->cleared;
    }
}

static uint64_t resident_now(const struct snapshot_index *snapshots)
{
    uint64_t bytes = 0;
    MAP_FOR_EACH(entry, &snapshots->processes)
        bytes += share_read((pid_t)entry->key).proportional;
    return bytes;
}

struct error *demote(struct target *target, const pid_vector *pids, size_t named,
                     const struct listener *listener, struct demote_run *run)
{
    struct demotion *demotion = &run->demotion;
    AUTO(demoter_deinit) struct demoter demoter = {.listener = listener};
    TRY(check_collapse_rights(target, demotion->dry_run, listener));
    TRY(check_kernel());
    TRY(changer_init_for(&demoter.changer, target, demotion->dry_run));
    TRY(changer_lock(&demoter.changer));
    survey_init(&run->survey);
    TRY(survey_add(&run->survey, pids, named, listener));
    demotion->resident = resident_now(&run->survey.snapshots);
    changer_allow(&demoter.changer, optional_of(0), demotion->resident);
    plan(&demoter, run);
    split_blocks(&demoter);
    join_blocks(&demoter, demotion);
    if (!demotion->dry_run)
        demotion->resident_after = optional_of(resident_now(&run->survey.snapshots));
    return NULL;
}

struct error *demotion_judge(const struct demotion *demotion)
{
    if (demotion_sum(demotion, demotion_aim(demotion)).end)
        return NULL;
    VECTOR_FOR_EACH(range, &demotion->ranges)
        if (range->outcome >= OUTCOME_NO_HUGE_PAGE)
            return error_new("no block could be split: %s", outcome_infos[range->outcome].meaning);
    return NULL;
}
