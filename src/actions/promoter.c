#include "pagesnoop/actions/promoter.h"

#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/pages/collapse.h"
#include "pagesnoop/pages/memory_scan.h"

#include <errno.h>
#include <string.h>

// A process as it is just before its first block is collapsed.
struct promoted_process {
    struct collapser collapser;
    struct memory_scan scan;
    enum outcome refusal; // OUTCOME_PROMOTED if there is none
};

struct promoter {
    struct promotion *promotion;
    const struct target *target;
    const struct listener *listener;
    struct memory_scanner *scanner;
    struct map targets; // by pid
    sigset_t signals;
    bool interrupted;
    uint64_t done; // bytes
};

static bool belongs_to_target(const struct target *target, pid_t pid)
{
    pid_vector family = {0};
    for (size_t i = 0; i < target->pids.count; i++)
        VECTOR_PUSH(&family, target->pids.items[i]);
    if (!target->no_children)
        tasks_add_descendants(&family);
    bool found = false;
    VECTOR_FOR_EACH(member, &family)
        found = found || *member == pid;
    VECTOR_FREE(&family);
    return found;
}

static struct error *look_at(struct promoter *promoter, pid_t pid, struct memory_scan *scan)
{
    return memory_scan_take(promoter->scanner, &(struct memory_scan_request){.pid = pid}, scan);
}

static const struct promoted_process *open_target(struct promoter *promoter, pid_t pid)
{
    union map_value *slot = map_slot(&promoter->targets, pid, 0);
    if (slot->pointer)
        return slot->pointer;
    struct promoted_process *target = slot->pointer = xcalloc(1, sizeof(*target));
    // The pidfd comes first: from then on the pid cannot stand for another process unnoticed.
    AUTO_ERROR struct error *error = collapser_init(&target->collapser, pid);
    if (!error)
        error = look_at(promoter, pid, &target->scan);
    if (error)
        target->refusal =
            error->errnum == EPERM || error->errnum == EACCES ? OUTCOME_DENIED : OUTCOME_GONE;
    else if (!belongs_to_target(promoter->target, pid))
        target->refusal = OUTCOME_GONE;
    return target;
}

static const struct mapping_snapshot *mapping_at(const struct memory_scan *scan, uint64_t address)
{
    size_t i = VECTOR_SEARCH(&scan->mappings, mapping, (*mapping)->end <= address);
    return i < scan->mappings.count && scan->mappings.items[i]->start <= address
               ? scan->mappings.items[i]
               : NULL;
}

static enum outcome promote_block(struct promoter *promoter, const struct advised_range *range,
                                  uint64_t address)
{
    promoter->interrupted =
        promoter->interrupted || sigtimedwait(&promoter->signals, NULL, &(struct timespec){0}) > 0;
    if (promoter->interrupted)
        return OUTCOME_INTERRUPTED;
    struct subject subject = range->sampled->subject;
    const struct promoted_process *target = open_target(promoter, (pid_t)subject.pid);
    if (target->refusal != OUTCOME_PROMOTED)
        return target->refusal;

    const struct mapping_snapshot *now = mapping_at(&target->scan, address);
    if (!now || now->inode != subject.mapping->inode || now->backing != subject.mapping->backing ||
        strcmp(target->scan.process->executable, subject.process->executable) != 0)
        return OUTCOME_GONE;
    subject.process = target->scan.process;
    subject.mapping = now;
    if (!subject_can_collapse(&subject, subject_reasons(&subject)))
        return OUTCOME_REFUSED;
    return collapse_block(&target->collapser, address);
}

static void promote_range(struct promoter *promoter, const struct advised_range *range)
{
    struct promotion *promotion = promoter->promotion;
    uint64_t size = promotion->advice->snapshots->pmd_size;
    if (!range->collapsible || promotion->dry_run) {
        enum outcome outcome = range->collapsible ? OUTCOME_DRY_RUN : OUTCOME_SKIPPED;
        promotion_add(promotion, (struct attempt){range, range->start, range->end, outcome});
        return;
    }
    for (uint64_t address = range->start; address < range->end; address += size) {
        enum outcome outcome = promote_block(promoter, range, address);
        promotion_add(promotion, (struct attempt){range, address, address + size, outcome});
        notify(promoter->listener, NOTICE_PROGRESS, "collapsing: %s of %s",
               format_size(promoter->done += size).text,
               format_size(promotion->advice->chosen.bytes).text);
    }
}

// Without a view of the page tables, smaps must show a mapping's huge memory to have grown by all
// that was collapsed in it.
static void verify_by_totals(struct promoter *promoter, const struct promoted_process *target)
{
    AUTO_MEMORY_SCAN struct memory_scan after = {0};
    struct map collapsed = {0}; // a mapping's start to bytes
    for (int pass = 0; pass < 2; pass++) {
        VECTOR_FOR_EACH(attempt, &promoter->promotion->attempts) {
            if (attempt->outcome != OUTCOME_UNVERIFIED ||
                attempt->range->sampled->subject.pid != (uint64_t)target->collapser.pid)
                continue;
            const struct mapping_snapshot *then = mapping_at(&target->scan, attempt->start);
            const struct mapping_snapshot *now = mapping_at(&after, attempt->start);
            uint64_t *bytes = &map_slot(&collapsed, then->start, 0)->number;
            if (pass == 0)
                *bytes += attempt->end - attempt->start;
            else if (now && now->huge >= then->huge + *bytes)
                attempt->outcome = OUTCOME_PROMOTED;
        }
        if (pass == 0 && collapsed.count)
            error_destroy(look_at(promoter, target->collapser.pid, &after));
    }
    map_deinit(&collapsed);
}

// Ties keep the order of the advice, which has the most sampled first.
DEFINE_ORDER(best_first, struct advised_range *,
             COMPARE((*b)->merit, (*a)->merit) ?: COMPARE(*a, *b))

bool promote_ranges(struct promotion *promotion, const struct session_options *options)
{
    struct promoter promoter = {promotion, &options->capture.target, options->listener,
                                .scanner = memory_scanner_create()};
    // A signal must not cost the user the account of what has been changed.
    sigset_t previous;
    promoter.signals = ending_signals();
    sigprocmask(SIG_BLOCK, &promoter.signals, &previous);

    VECTOR(const struct advised_range *) order = {0};
    for (size_t i = 0; i < promotion->advice->ranges.count; i++)
        VECTOR_PUSH(&order, &promotion->advice->ranges.items[i]);
    VECTOR_SORT(&order, best_first);
    VECTOR_FOR_EACH(range, &order)
        promote_range(&promoter, *range);
    VECTOR_FREE(&order);
    notify_progress_end(options->listener);

    MAP_FOR_EACH(entry, &promoter.targets) {
        struct promoted_process *process = entry->value.pointer;
        verify_by_totals(&promoter, process);
        collapser_deinit(&process->collapser);
        memory_scan_deinit(&process->scan);
        free(process);
    }
    map_deinit(&promoter.targets);
    memory_scanner_destroy(promoter.scanner);
    promotion_sort(promotion);
    while (sigtimedwait(&promoter.signals, NULL, &(struct timespec){0}) > 0)
        promoter.interrupted = true;
    sigprocmask(SIG_SETMASK, &previous, NULL);
    return promoter.interrupted;
}

struct error *check_collapse_rights(struct target *target, bool dry_run,
                                    const struct listener *listener)
{
    VECTOR_FOR_EACH(pid, &target->pids) {
        TRY(task_find_process(*pid, pid));
        AUTO_COLLAPSER struct collapser collapser;
        AUTO_ERROR struct error *error = collapser_init(&collapser, *pid);
        if (error && !dry_run)
            return TAKE(error);
        if (error)
            notify(listener, NOTICE_NOTE,
                   "a real run would fail (%s): it takes CAP_SYS_NICE and Linux 6.1",
                   error->message);
    }
    return NULL;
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

struct error *promote(const struct session_options *sampling, uint64_t budget,
                      struct promote_run *run)
{
    struct advice_options plan = {.budget = budget, .to_collapse = true};
    struct promotion *promotion = &run->promotion;
    TRY(advisor_sample(&run->before, sampling));
    if (run->before.interrupted && !promotion->dry_run)
        return error_new("interrupted: nothing was changed");
    advisor_conclude(&run->before, &plan);
    if (run->before.advice.verdict == VERDICT_FIRST_TOUCHES)
        return error_hint(
            error_new("only page faults can be sampled here, and they say nothing of heat"),
            "pagesnoop advise and pagesnoop maps still give reasons; nothing was changed");
    if (promote_ranges(promotion, sampling) || !changed_anything(promotion))
        return NULL;

    struct session_options again = *sampling;
    again.repeats = true;
    AUTO_ERROR struct error *error = advisor_sample(&run->after, &again);
    if (error) {
        notify(sampling->listener, NOTICE_WARNING, "cannot sample again: %s", error->message);
        return NULL;
    }
    advisor_conclude(&run->after, &plan);
    promotion->after = &run->after.overview.summary;
    return NULL;
}
