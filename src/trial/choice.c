#include "pagesnoop/trial/choice.h"
#include "pagesnoop/base/units.h"

#define BY_RESTART                                 \
    "try it by restart, which switches nothing:\n" \
    "pagesnoop trial -- COMMAND\n"                 \
    "pagesnoop trial --load BENCHMARK -- SERVER"

static struct error *refusal(const struct advised_range *range)
{
    const struct subject *subject = &range->sampled->subject;
    AUTO_FREE char *reasons = reasons_join(range->reasons);
    if (!subject_can_collapse(subject, range->reasons))
        return error_hint(error_new("the hottest memory cannot be made huge while the process runs "
                                    "(%s); nothing was changed",
                                    reasons),
                          BY_RESTART);
    return error_hint(
        error_new("the hottest memory is %s, so a huge page there could not be split again; "
                  "nothing was changed",
                  subject_split_obstacle(subject)),
        BY_RESTART);
}

static enum outcome main_omission(const struct switcher *switcher)
{
    const struct omission *all = switcher->omissions, *most = all;
    for (const struct omission *next = all; next < all + OUTCOME_COUNT; next++)
        if (next->bytes && (!most->bytes || next->weight > most->weight))
            most = next;
    return (enum outcome)(most - all);
}

struct error *nothing_to_switch(const struct switcher *switcher)
{
    enum outcome reason = main_omission(switcher);
    if (reason == OUTCOME_ALREADY_HUGE)
        return error_new("the ranges became huge by themselves; --split tells what that is worth");
    return error_new("the hottest memory cannot be switched: %s", outcome_infos[reason].meaning);
}

static struct error *refuse_plan(const struct promotion *plan, const struct switcher *switcher)
{
    enum outcome reason = main_omission(switcher);
    VECTOR_FOR_EACH(attempt, &plan->attempts)
        if (reason == OUTCOME_SKIPPED && attempt->outcome == reason)
            return refusal(attempt->range);
    struct error *error = error_context(nothing_to_switch(switcher), "nothing was changed");
    if (reason != OUTCOME_MAX_EXTRA)
        return error_hint(error, BY_RESTART);
    AUTO_FREE char *cure = max_extra_advice(promotion_sum(plan, OUTCOME_DRY_RUN).extra.value +
                                            promotion_sum(plan, reason).extra.value);
    return error_hint(error, "%s is allowed; %s, if there is room",
                      format_size(plan->max_extra).text, cure);
}

struct error *choose_planned_blocks(const struct promotion *plan, struct switcher *switcher)
{
    uint64_t size = plan->advice->snapshots->pmd_size;
    double tried = 0, left = 0;
    VECTOR_FOR_EACH(attempt, &plan->attempts) {
        struct advised_range part = attempt_part(attempt);
        bool is_admitted = attempt->outcome == OUTCOME_DRY_RUN;
        *(is_admitted ? &tried : &left) += part.small_weight;
        if (!is_admitted)
            switcher_omit(switcher, attempt->outcome, part.bytes, part.small_weight);
        for (uint64_t at = part.start; is_admitted && at < part.end; at += size)
            switcher_add(switcher, (pid_t)part.sampled->subject.pid, at,
                         advised_range_part(attempt->range, at, at + size).small_weight);
    }
    return left > tried || !switcher->blocks.count ? refuse_plan(plan, switcher) : NULL;
}

struct huge_block {
    pid_t pid;
    uint64_t address;
    double weight;
};

DEFINE_ORDER(hottest_first, struct huge_block,
             COMPARE(b->weight, a->weight) ?: COMPARE(a->address, b->address))

struct error *choose_huge_blocks(const struct advice *advice, struct switcher *switcher)
{
    VECTOR(struct huge_block) blocks = {0};
    const char *obstacle = NULL;
    uint64_t size = advice->snapshots->pmd_size;
    VECTOR_FOR_EACH(item, &advice->sampled_mappings.list) {
        const struct subject *subject = &(*item)->subject;
        VECTOR_FOR_EACH(block, &(*item)->blocks) {
            if (!block->huge || !subject->mapping)
                continue;
            const char *why = subject_split_obstacle(subject)
                                  ?: subject_can_collapse(subject, subject_reasons(subject))
                                     ? NULL
                                     : "barred from getting new ones";
            obstacle = obstacle ?: why;
            if (!why)
                VECTOR_PUSH(&blocks, (struct huge_block){(pid_t)subject->pid, block->address,
                                                         block->all.weight});
        }
    }
    VECTOR_SORT(&blocks, hottest_first);
    uint64_t budget = advice->options.budget ?: UINT64_MAX;
    for (size_t i = 0; i < blocks.count && (switcher->blocks.count + 1) * size <= budget; i++) {
        const struct huge_block *block = &blocks.items[i];
        enum outcome reason = changer_admit_split(
            switcher->changer, changer_process(switcher->changer, block->pid), block->address);
        if (reason)
            switcher_omit(switcher, reason, size, block->weight);
        else
            switcher_add(switcher, block->pid, block->address, block->weight);
    }
    bool had_candidates = blocks.count;
    VECTOR_FREE(&blocks);
    if (switcher->blocks.count)
        return NULL;
    if (had_candidates)
        return error_context(nothing_to_switch(switcher), "nothing was changed");
    if (obstacle)
        return error_new("the memory on huge pages is %s, so it cannot be split and put back; "
                         "nothing was changed",
                         obstacle);
    return error_hint(error_new("no sample fell on a huge page, so there is nothing to split"),
                      "leave --split out to learn what huge pages would gain");
}
