#include "actions/keeper.h"

#include "pagesnoop/advice/promotion.h"
#include "pagesnoop/host/machine.h"

#include <math.h>

#define PRESSURE_PAUSE (10 * SECOND)
#define NO_HUGE_PAGE_PAUSE (2 * SECOND)
#define SHORTEST_ROUND (2 * SECOND)
#define SHORTEST_GUARD (25 * MILLISECOND)
#define LONGEST_GUARD (2 * SECOND)
#define FASTEST_GROWTH (4 * GIB) // a second

#define BIT(outcome) (UINT64_C(1) << (outcome))
// The obstacles that pass. Each is reported again once a block has been promoted without it.
#define PASSING (BIT(OUTCOME_SHARED) | BIT(OUTCOME_PRESSURE) | BIT(OUTCOME_NO_HUGE_PAGE))

enum {
    // A round may last this many times as long as its ranking took, or its eager sampling.
    ROUND_IN_RANKINGS = 20,
    ROUND_IN_SAMPLINGS = 4
};

void keeper_deinit(struct keeper *keeper)
{
    holdings_deinit(&keeper->holdings);
    watch_round_deinit(&keeper->round);
    VECTOR_FREE(&keeper->wishes);
    map_deinit(&keeper->told_reasons);
}

static void note(struct keeper *keeper, const struct advised_range *range, uint64_t start,
                 uint64_t end, struct change change)
{
    struct holdings *holdings = &keeper->holdings;
    const struct subject *subject = &range->sampled->subject;
    bool is_skipped = change.outcome == OUTCOME_SKIPPED;
    AUTO_FREE char *why = is_skipped ? collapse_obstacle(range) : NULL;
    AUTO_FREE char *cure = is_skipped ? collapse_cure(range) : NULL;
    AUTO_FREE char *label = mapping_label(range->sampled->mapping);
    VECTOR_PUSH(
        &holdings->report.changes,
        (struct watch_change){.outcome = change.outcome,
                              .pid = subject->pid,
                              .start = start,
                              .end = end,
                              .mapping = holdings_keep(holdings, range->sampled->mapping->name),
                              .label = holdings_keep(holdings, label),
                              .reasons = range->reasons,
                              .why = holdings_keep(holdings, why),
                              .cure = holdings_keep(holdings, cure),
                              .percent = cell_percent(advised_range_part(range, start, end).weight,
                                                      keeper->round.advice.heat->located.weight),
                              .extra = (int64_t)change.terms.extra});
}

static void note_skipped(struct keeper *keeper)
{
    const struct advice *advice = &keeper->round.advice;
    VECTOR_FOR_EACH(range, &advice->ranges)
        if (!range->collapsible && range->sampled->subject.mapping &&
            !map_find(&keeper->told_reasons, range->reasons, 0))
            note(keeper, range, range->start, range->end,
                 (struct change){.outcome = OUTCOME_SKIPPED});
    VECTOR_FOR_EACH(change, &keeper->holdings.report.changes)
        if (change->outcome == OUTCOME_SKIPPED)
            map_slot(&keeper->told_reasons, change->reasons, 0);
}

static void count_samples(struct keeper *keeper)
{
    const struct advice *advice = &keeper->round.advice;
    VECTOR_FOR_EACH(sampled, &advice->sampled_mappings.list) {
        uint64_t holder = process_holder((pid_t)(*sampled)->subject.pid);
        VECTOR_FOR_EACH(heat, &(*sampled)->blocks) {
            struct kept_block *block =
                map_pointer(&keeper->holdings.ledger.blocks, holder, heat->address);
            if (block && block->is_ours)
                block->samples += heat->all.samples;
        }
    }
}

static struct kept_block *block_of(struct keeper *keeper, const struct planned_block *planned)
{
    const struct sampled_mapping *sampled = planned->range->sampled;
    const struct mapping_snapshot *seen = sampled->subject.mapping;
    pid_t pid = (pid_t)sampled->subject.pid;
    bool is_in_object = seen->shared || seen->backing != BACKING_ANON;
    struct kept_block *block =
        is_in_object
            ? ledger_block(&keeper->holdings.ledger, object_holder(seen->device, seen->inode),
                           planned->address + MAPPING_BIAS(seen))
            : ledger_block(&keeper->holdings.ledger, process_holder(pid), planned->address);
    block->is_in_object = is_in_object;
    block->pid = pid;
    block->address = planned->address;
    block->mapping = holdings_keep(&keeper->holdings, sampled->mapping->name);
    return block;
}

DEFINE_ORDER(hottest_first, struct wish,
             COMPARE(b->block->heat, a->block->heat) ?: COMPARE(a->planned, b->planned))

static void list_wishes(struct keeper *keeper, uint64_t now)
{
    struct ledger *ledger = &keeper->holdings.ledger;
    const struct event_heat *heat = keeper->round.advice.heat;
    double best = 0;
    keeper->wishes.count = keeper->next_wish = keeper->next_retry = 0;
    VECTOR_FOR_EACH(planned, &keeper->round.blocks) {
        struct kept_block *block = block_of(keeper, planned);
        double samples = planned->merit * heat->all.samples / heat->all.weight;
        bool must_wait = !ledger_wish(ledger, block, samples, now);
        if (must_wait)
            keeper->next_retry = min_u64(keeper->next_retry ?: UINT64_MAX, block->retry_at);
        if (must_wait || (block->is_ours && keeper->holdings.changer.dry_run))
            continue;
        VECTOR_PUSH(&keeper->wishes, (struct wish){planned, block});
        best = fmax(best, block->heat);
    }
    ledger_find_victims(ledger, best);
    // Where the budget is the scarcer, it goes by heat and not by heat for each byte of growth.
    if (ledger->budget && ledger->held + keeper->wishes.count > ledger->budget)
        VECTOR_SORT(&keeper->wishes, hottest_first);
}

static void renew_allowance(struct keeper *keeper, uint64_t now)
{
    struct changer *changer = &keeper->holdings.changer;
    pid_vector *pids = &keeper->round.scanned;
    VECTOR_FOR_EACH(pid, pids)
        if (keeper->round.blocks.count)
            changer_process(changer, *pid);
    pids->count = 0;
    MAP_FOR_EACH(entry, &changer->processes)
        VECTOR_PUSH(pids, (pid_t)entry->key);
    keeper->resident = keeper->round.advice.resident ?: keeper->resident;
    allowance_renew(&changer->allowance, keeper->limits.max_extra, keeper->resident, pids);
    keeper->has_backed_off = false;
    keeper->holdings.report.max_extra = allowance_total(&changer->allowance);
    holdings_give_back(&keeper->holdings, changer->allowance.room, now);
}

static void note_heat(struct keeper *keeper)
{
    struct watch_report *report = &keeper->holdings.report;
    const struct advice *advice = &keeper->round.advice;
    report->verdict = advice->verdict;
    if (!advice->heat || !verdict_is_ranked(advice->verdict))
        return;
    double huge = advice->heat->huge.weight;
    report->huge_now = cell_percent(huge, huge + advice->heat->small.weight);
    if (!report->huge_before.known)
        report->huge_before = report->huge_now;
}

// In the last round.
static bool lacked_room(const struct keeper *keeper)
{
    return keeper->obstacles & (BIT(OUTCOME_MAX_EXTRA) | BIT(OUTCOME_MEMORY_LIMIT));
}

void keeper_begin_round(struct keeper *keeper, struct window *window)
{
    uint64_t now = clock_now(), cpu_time = clock_cpu_time();
    holdings_audit(&keeper->holdings, lacked_room(keeper), now);
    watch_round_init(&keeper->round, window);
    count_samples(keeper);
    ledger_begin_round(&keeper->holdings.ledger, pacer_is_routine(&keeper->pacer), now);
    pacer_rest(&keeper->pacer, now);
    renew_allowance(keeper, now);
    list_wishes(keeper, now);
    note_skipped(keeper);
    note_heat(keeper);
    keeper->is_in_round = true;
    keeper->obstacles = keeper->forked_pid = 0;
    keeper->result =
        (struct round_result){keeper->round.window.seen, .cpu_time = clock_cpu_time() - cpu_time,
                              .lacks_samples = keeper->round.advice.verdict == VERDICT_TOO_FEW,
                              .missed_memory = keeper->round.missed_object};
    uint64_t length = max_u64(ROUND_IN_RANKINGS * keeper->result.cpu_time,
                              ROUND_IN_SAMPLINGS * keeper->pacer.eager_time);
    keeper->round_ends = clock_now() + max_u64(SHORTEST_ROUND, length);
}

// The kernel also makes huge pages where it is allowed to, and those cannot be told from ours.
static bool could_be_the_kernels(const struct advised_range *range)
{
    return !(range->reasons & (BECAUSE(NOT_ADVISED) | BECAUSE(THP_OFF)));
}

static void take_in(struct keeper *keeper, const struct wish *wish, struct change change,
                    uint64_t now)
{
    struct holdings *holdings = &keeper->holdings;
    struct kept_block *block = wish->block;
    // A block that is filled again and again has added no more than its size.
    uint64_t extra = min_u64(change.terms.extra, machine_pmd_size() - block->extra);
    holdings->changer.allowance.spent -= change.terms.extra - extra;
    block->extra += extra;
    block->returnable = min_u64(block->returnable + change.terms.returnable, block->extra);
    if (block->is_ours) { // another process's view of it, or one that this kernel cannot show
        ledger_refused(block, now);
        return;
    }
    block->is_fixed = block->is_in_object || change.terms.lasting == OUTCOME_UNSPLITTABLE ||
                      could_be_the_kernels(wish->planned->range);
    ledger_collapsed(&holdings->ledger, block, now);
    note(keeper, wish->planned->range, block->address, block->address + machine_pmd_size(), change);
    holdings->report.promoted += machine_pmd_size();
    keeper->result.changed = true;
}

static void back_off_from_pressure(struct keeper *keeper, uint64_t now)
{
    holdings_audit(&keeper->holdings, false, now);
    holdings_give_back(&keeper->holdings, 0, now);
    pacer_back_off(&keeper->pacer, PRESSURE_PAUSE, now);
    keeper->has_backed_off = true;
    keeper->next_wish = keeper->wishes.count;
}

static void meet_obstacle(struct keeper *keeper, const struct wish *wish, struct change change,
                          uint64_t now)
{
    uint64_t address = wish->planned->address;
    keeper->obstacles |= BIT(change.outcome);
    if (!(keeper->told & BIT(change.outcome)) && change.outcome != OUTCOME_GONE &&
        change.outcome != OUTCOME_ALREADY_HUGE)
        note(keeper, wish->planned->range, address, address + machine_pmd_size(), change);
    if (change.outcome == OUTCOME_SHARED) {
        keeper->forked_pid = wish->block->pid;
        keeper->forked_address = address;
    } else if (change.outcome == OUTCOME_PRESSURE) {
        back_off_from_pressure(keeper, now);
    } else if (change.outcome == OUTCOME_NO_HUGE_PAGE) { // each try compacts memory
        pacer_back_off(&keeper->pacer, NO_HUGE_PAGE_PAUSE, now);
        keeper->next_wish = keeper->wishes.count;
    }
}

// Splits colder blocks for a wish that only the budget or the allowance keeps out.
static bool make_way(struct holdings *holdings, const struct kept_block *wish, uint64_t extra,
                     uint64_t now)
{
    const struct allowance *allowance = &holdings->changer.allowance;
    uint64_t total = extra ? allowance->spent + extra : 0;
    kept_blocks victims = {0};
    bool fits = ledger_make_way(&holdings->ledger, wish,
                                total - min_u64(total, allowance_total(allowance)), &victims);
    VECTOR_FOR_EACH(victim, &victims)
        fits = fits && holdings_split(holdings, *victim, OUTCOME_DEMOTED, now);
    VECTOR_FREE(&victims);
    return fits;
}

static void try_wish(struct keeper *keeper, const struct wish *wish, uint64_t now)
{
    struct holdings *holdings = &keeper->holdings;
    struct changer *changer = &holdings->changer;
    struct kept_block *block = wish->block;
    kept_blocks victims = {0};
    bool has_budget = ledger_make_way(&holdings->ledger, block, 0, &victims);
    VECTOR_FREE(&victims);
    if (!has_budget)
        return;

    // Nothing is split for a block that would be refused anyway.
    struct changed_process *process = changer_process(changer, block->pid);
    struct change change = changer_admit(changer, process, block->address, DEMAND_NO_COPY);
    changer->allowance.spent -= change.outcome ? 0 : change.terms.extra;
    bool may_fit = !change.outcome || change.outcome == OUTCOME_MAX_EXTRA ||
                   (change.outcome == OUTCOME_MEMORY_LIMIT &&
                    allowance_room_now(&changer->allowance) > (int64_t)machine_pmd_size());
    if (!may_fit || !make_way(holdings, block, change.terms.extra, now)) {
        if (change.outcome)
            meet_obstacle(keeper, wish, change, now);
        return;
    }

    change = (changer->dry_run ? changer_admit : changer_collapse)(changer, process, block->address,
                                                                   DEMAND_NO_COPY);
    if (changer->dry_run && !change.outcome)
        change.outcome = OUTCOME_DRY_RUN;
    pacer_charge_change(&keeper->pacer, now, changer->dry_run ? now : clock_now());
    if (outcome_is_change(change.outcome) || change.outcome == OUTCOME_DRY_RUN ||
        change.outcome == OUTCOME_NOT_HUGE) {
        take_in(keeper, wish, change, now);
        return;
    }
    ledger_refused(block, now);
    meet_obstacle(keeper, wish, change, now);
}

static void end_round(struct keeper *keeper, uint64_t now)
{
    if (keeper->result.changed) {
        keeper->told &= ~PASSING;
        keeper->holdings.report.huge_now = CELL_EMPTY;
    }
    keeper->told |= keeper->obstacles;
    pacer_end_round(&keeper->pacer, &keeper->result, now);
    keeper->is_in_round = false;
    keeper->wishes.count = keeper->next_wish = 0;
    watch_round_deinit(&keeper->round);
    // Our view of a shared object would keep its memory alive after the target has dropped it.
    MAP_FOR_EACH(entry, &keeper->holdings.changer.processes)
        examiner_rest(&((struct changed_process *)entry->value.pointer)->examiner);
    alloc_trim();
    keeper->next_guard = now;
}

void keeper_step(struct keeper *keeper)
{
    uint64_t now = clock_now();
    bool is_stale = now >= keeper->round_ends && keeper->result.changed;
    if (keeper->next_wish < keeper->wishes.count && !is_stale)
        try_wish(keeper, &keeper->wishes.items[keeper->next_wish++], now);
    else
        end_round(keeper, now);
}

// Returns the time until the next look.
static uint64_t guard_memory(struct keeper *keeper, uint64_t now)
{
    struct allowance *allowance = &keeper->holdings.changer.allowance;
    // Each collapse checks for itself.
    if (!holdings_can_give_back(&keeper->holdings))
        return LONGEST_GUARD;
    if (!allowance_is_pressed(allowance)) {
        double time = (double)allowance->room_seen / 2 / FASTEST_GROWTH * SECOND;
        return (uint64_t)fmin(fmax(time, SHORTEST_GUARD), LONGEST_GUARD);
    }
    if (!keeper->has_backed_off)
        back_off_from_pressure(keeper, now);
    else if (now < keeper->pacer.paused_until) // a fork may have been in the way
        holdings_give_back(&keeper->holdings, 0, now);
    return LONGEST_GUARD;
}

void keeper_guard(struct keeper *keeper, uint64_t now)
{
    struct changer *changer = &keeper->holdings.changer;
    const struct changed_process *forked = map_pointer(&changer->processes, keeper->forked_pid, 0);
    if (forked && !keeper->is_in_round &&
        is_negligible(block_shared_bytes(&forked->examiner, keeper->forked_address))) {
        keeper->forked_pid = 0;
        pacer_call(&keeper->pacer);
    }
    if (keeper->next_retry && now >= keeper->next_retry && !keeper->is_in_round) {
        keeper->next_retry = 0;
        pacer_call(&keeper->pacer);
    }
    keeper->next_guard = now + guard_memory(keeper, now);
    uint64_t spent = changer->allowance.spent;
    if (!keeper->is_in_round)
        holdings_split_remains(&keeper->holdings, now);
    if (changer->allowance.spent < spent && lacked_room(keeper))
        pacer_call(&keeper->pacer);
}
