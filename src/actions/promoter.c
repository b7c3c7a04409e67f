#include "pagesnoop/actions/promoter.h"

#include "actions/block_order.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/pages/memory_scan.h"

struct promoter {
    struct promotion *promotion;
    struct changer *changer;
    enum demand demand;
    struct memory_scanner *scanner;
    struct map scans; // by pid, each from just before its first block
    planned_blocks blocks;
};

static void promoter_deinit(struct promoter *promoter)
{
    MAP_FOR_EACH(entry, &promoter->scans)
        memory_scan_deinit(entry->value.pointer);
    map_free_all(&promoter->scans);
    memory_scanner_destroy(promoter->scanner);
    VECTOR_FREE(&promoter->blocks);
}

static pid_t pid_of(const struct planned_block *block)
{
    return (pid_t)block->range->sampled->subject.pid;
}

// The scan of a process that is gone has no mappings.
static const struct memory_scan *scan_once(struct promoter *promoter, struct map *scans, pid_t pid)
{
    union map_value *slot = map_slot(scans, pid, 0);
    if (slot->pointer)
        return slot->pointer;
    slot->pointer = xcalloc(1, sizeof(struct memory_scan));
    promoter->scanner = promoter->scanner ?: memory_scanner_create();
    AUTO_ERROR struct error *error = memory_scan_take(
        promoter->scanner, &(struct memory_scan_request){.pid = pid}, slot->pointer);
    if (error)
        memory_scan_deinit(slot->pointer);
    return slot->pointer;
}

static const struct mapping_snapshot *mapping_at(const struct memory_scan *scan, uint64_t address)
{
    size_t i = VECTOR_SEARCH(&scan->mappings, mapping, (*mapping)->end <= address);
    return i < scan->mappings.count && scan->mappings.items[i]->start <= address
               ? scan->mappings.items[i]
               : NULL;
}

// Whether it is still the memory that was sampled, and can still be collapsed.
static enum outcome check_mapping(struct promoter *promoter, const struct planned_block *block)
{
    struct subject subject = block->range->sampled->subject;
    const struct memory_scan *scan = scan_once(promoter, &promoter->scans, pid_of(block));
    const struct mapping_snapshot *now = mapping_at(scan, block->address);
    if (!now || now->inode != subject.mapping->inode || now->backing != subject.mapping->backing ||
        strcmp(scan->process->executable, subject.process->executable) != 0)
        return OUTCOME_GONE;
    subject.process = scan->process;
    subject.mapping = now;
    return subject_can_collapse(&subject, subject_reasons(&subject)) ? NO_OBSTACLE
                                                                     : OUTCOME_REFUSED;
}

static struct change promote_block(struct promoter *promoter, const struct planned_block *block)
{
    struct changed_process *process = changer_process(promoter->changer, pid_of(block));
    enum outcome obstacle = process->refusal ?: check_mapping(promoter, block);
    if (obstacle)
        return (struct change){.outcome = obstacle};
    if (!promoter->promotion->dry_run)
        return changer_collapse(promoter->changer, process, block->address, promoter->demand);
    struct change change =
        changer_admit(promoter->changer, process, block->address, promoter->demand);
    change.outcome = change.outcome ?: OUTCOME_DRY_RUN;
    return change;
}

// Without a view of the page tables, smaps must show a mapping's huge memory to have grown by all
// that was collapsed in it.
static void verify_by_totals(struct promoter *promoter)
{
    struct map later_scans = {0};
    struct map collapsed = {0}; // (pid, a mapping's start) to bytes
    for (int pass = 0; pass < 2; pass++) {
        VECTOR_FOR_EACH(block, &promoter->blocks) {
            if (block->change.outcome != OUTCOME_UNVERIFIED)
                continue;
            pid_t pid = pid_of(block);
            const struct mapping_snapshot *then =
                mapping_at(scan_once(promoter, &promoter->scans, pid), block->address);
            const struct mapping_snapshot *now =
                mapping_at(scan_once(promoter, &later_scans, pid), block->address);
            uint64_t *bytes = &map_slot(&collapsed, pid, then->start)->number;
            if (pass == 0)
                *bytes += promoter->promotion->advice->snapshots->pmd_size;
            else if (now && now->huge >= then->huge + *bytes)
                block->change.outcome = OUTCOME_PROMOTED;
        }
    }
    MAP_FOR_EACH(entry, &later_scans)
        memory_scan_deinit(entry->value.pointer);
    map_free_all(&later_scans);
    map_deinit(&collapsed);
}

static bool take_signals(const sigset_t *signals)
{
    bool any = false;
    while (sigtimedwait(signals, NULL, &(struct timespec){0}) > 0)
        any = true;
    return any;
}

// Returns whether a signal cut it short, which must not cost the user the account of the changes.
static bool promote_blocks(struct promoter *promoter, const struct listener *listener)
{
    const struct advice *advice = promoter->promotion->advice;
    // After SIGKILL there is no other account.
    uint64_t most = promoter->changer->allowance.max_extra;
    if (!promoter->promotion->dry_run && promoter->blocks.count && most)
        notify(listener, NOTICE_NOTE, "collapsing; the target's memory may grow by up to %s",
               format_size(most).text);
    sigset_t signals = ending_signals(), previous;
    sigprocmask(SIG_BLOCK, &signals, &previous);
    bool interrupted = false;
    uint64_t done = 0;
    VECTOR_FOR_EACH(block, &promoter->blocks) {
        interrupted = interrupted || take_signals(&signals);
        block->change = interrupted ? (struct change){.outcome = OUTCOME_INTERRUPTED}
                                    : promote_block(promoter, block);
        notify(listener, NOTICE_PROGRESS, "collapsing: %s of %s",
               format_size(done += advice->snapshots->pmd_size).text,
               format_size(advice->chosen.bytes).text);
    }
    notify_progress_end(listener);
    verify_by_totals(promoter);
    interrupted |= take_signals(&signals);
    sigprocmask(SIG_SETMASK, &previous, NULL);
    return interrupted;
}

// Only a split that gives the memory back is of any help. Any other block stays on the bill.
static void back_out(struct promoter *promoter)
{
    VECTOR_FOR_EACH(block, &promoter->blocks) {
        struct change *change = &block->change;
        if (outcome_is_change(change->outcome) && change->terms.returnable &&
            is_negligible(change->terms.extra - change->terms.returnable) &&
            changer_undo_collapse(changer_process(promoter->changer, pid_of(block)),
                                  block->address))
            change->outcome = OUTCOME_PRESSURE;
    }
}

static void list_attempts(const struct promoter *promoter)
{
    struct promotion *promotion = promoter->promotion;
    uint64_t size = promotion->advice->snapshots->pmd_size;
    VECTOR_FOR_EACH(range, &promotion->advice->ranges)
        if (!range->collapsible)
            VECTOR_PUSH(&promotion->attempts, (struct attempt){range, range->start, range->end,
                                                               OUTCOME_SKIPPED, range->extra});
    VECTOR_FOR_EACH(block, &promoter->blocks) {
        const struct change *change = &block->change;
        bool was_seen = change->outcome < OUTCOME_INTERRUPTED || change->terms.extra;
        VECTOR_PUSH(&promotion->attempts, (struct attempt){block->range,
                                                           block->address,
                                                           block->address + size,
                                                           change->outcome,
                                                           {was_seen, change->terms.extra}});
    }
    promotion_join(promotion);
    promotion->max_extra = allowance_total(&promoter->changer->allowance);
}

void promotion_plan_trial(struct promotion *promotion, struct changer *changer)
{
    AUTO(promoter_deinit) struct promoter promoter = {promotion, changer, .demand = DEMAND_UNDO};
    promotion->dry_run = true;
    order_blocks(promotion->advice, &promoter.blocks);
    VECTOR_FOR_EACH(block, &promoter.blocks)
        block->change = promote_block(&promoter, block);
    list_attempts(&promoter);
    changer->allowance.spent = 0;
}

struct error *changer_init_for(struct changer *changer, const struct target *target, bool dry_run)
{
    *changer = (struct changer){&target->pids, target->no_children, .dry_run = dry_run};
    VECTOR_FOR_EACH(name, &target->cgroups)
        TRY(changer_add_cgroup(changer, *name));
    return NULL;
}

static struct error *try_collapser(pid_t pid)
{
    AUTO_COLLAPSER struct collapser collapser;
    return collapser_init(&collapser, pid);
}

// The members of a cgroup come and go, so one that may be changed is enough.
static struct error *try_members(struct changer *changer)
{
    pid_vector members = {0};
    changer_list_family(changer, &members);
    struct error *error = NULL;
    for (size_t i = 0; i < members.count && (error || !i); i++) {
        error_destroy(error);
        error = try_collapser(members.items[i]);
    }
    VECTOR_FREE(&members);
    return error;
}

struct error *check_collapse_rights(struct target *target, bool dry_run,
                                    const struct listener *listener)
{
    AUTO_CHANGER struct changer changer;
    TRY(changer_init_for(&changer, target, dry_run));
    AUTO_ERROR struct error *error = target->cgroups.count ? try_members(&changer) : NULL;
    VECTOR_FOR_EACH(pid, &target->pids) {
        TRY(task_find_process(*pid, pid));
        error = error ?: try_collapser(*pid);
    }
    if (!dry_run)
        return TAKE(error);
    if (error)
        notify(listener, NOTICE_NOTE,
               "a real run would fail (%s): it takes CAP_SYS_NICE and Linux 6.1", error->message);
    return NULL;
}

struct error *no_heat_error(void)
{
    return error_hint(
        error_new("only page faults can be sampled here, and they say nothing of heat"),
        "pagesnoop advise and pagesnoop maps still give reasons; nothing was changed");
}

static bool changed_anything(const struct promotion *promotion)
{
    return promotion_bytes(promotion, OUTCOME_PROMOTED) ||
           promotion_bytes(promotion, OUTCOME_UNVERIFIED);
}

struct error *promotion_judge(const struct promotion *promotion)
{
    for (enum outcome outcome = OUTCOME_NO_HUGE_PAGE; outcome < OUTCOME_COUNT; outcome++)
        if (promotion_bytes(promotion, outcome) && !changed_anything(promotion))
            return error_new("no block could be collapsed: %s", outcome_infos[outcome].meaning);
    return NULL;
}

void promote_run_init(struct promote_run *run, bool dry_run)
{
    advisor_init(&run->before);
    advisor_init(&run->after);
    run->promotion =
        (struct promotion){&run->before.advice, dry_run, .before = &run->before.overview.summary};
}

void promote_run_deinit(struct promote_run *run)
{
    promotion_deinit(&run->promotion);
    advisor_deinit(&run->after);
    advisor_deinit(&run->before);
}

static bool is_pressed(void *allowance, struct capture_progress progress)
{
    (void)progress;
    return allowance_is_pressed(allowance);
}

// The pages have been changed by now, so a failure must not hide the result.
static bool sample_again(struct promoter *promoter, struct session_options sampling,
                         struct advisor *after)
{
    bool changed = false;
    VECTOR_FOR_EACH(block, &promoter->blocks)
        changed |= outcome_is_change(block->change.outcome);
    if (!changed || promoter->changer->allowance.is_pressed)
        return false;
    sampling.repeats = true;
    sampling.should_stop = is_pressed;
    sampling.context = &promoter->changer->allowance;
    AUTO_ERROR struct error *error = advisor_sample(after, &sampling);
    if (error)
        notify(sampling.listener, NOTICE_WARNING, "cannot sample again: %s", error->message);
    return !error;
}

struct error *promote(const struct session_options *sampling, struct change_limits limits,
                      struct promote_run *run)
{
    const struct target *target = &sampling->capture.target;
    struct promotion *promotion = &run->promotion;
    AUTO_CHANGER struct changer changer;
    TRY(changer_init_for(&changer, target, promotion->dry_run));
    TRY(changer_lock(&changer));
    TRY(advisor_survey(&run->before, sampling));
    if (run->before.interrupted && !promotion->dry_run)
        return error_new("interrupted: nothing was changed");
    struct advice_options plan = {.budget = limits.budget, .to_collapse = true};
    advisor_conclude(&run->before, &plan);
    if (run->before.advice.verdict == VERDICT_FIRST_TOUCHES)
        return no_heat_error();

    changer_allow(&changer, limits.max_extra, run->before.advice.resident);
    AUTO(promoter_deinit) struct promoter promoter = {promotion, .changer = &changer};
    order_blocks(promotion->advice, &promoter.blocks);
    bool has_after = !promote_blocks(&promoter, sampling->listener) &&
                     sample_again(&promoter, *sampling, &run->after);
    if (changer.allowance.is_pressed) {
        back_out(&promoter);
    } else if (has_after) {
        advisor_conclude(&run->after, &plan);
        promotion->after = &run->after.overview.summary;
    }
    list_attempts(&promoter);
    return NULL;
}
