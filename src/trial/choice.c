#include "pagesnoop/trial/choice.h"

static const char *who_shares(const struct subject *subject)
{
    return subject_is_text(subject) ? "code that is mapped more than once, as by another process"
                                    : "shared with a child or a parent";
}

static const char *why_left_out(const struct advised_range *range)
{
    const struct subject *subject = &range->sampled->subject;
    return subject_can_collapse(subject, range->reasons)
               ? subject_split_obstacle(subject) ?: who_shares(subject)
               : NULL;
}

static struct error *refusal(const struct advised_range *range)
{
    const char *obstacle = why_left_out(range);
    AUTO_FREE char *reasons = reasons_join(range->reasons);
    if (!obstacle)
        return error_hint(error_new("the hottest memory cannot be made huge while the process runs "
                                    "(%s); nothing was changed",
                                    reasons),
                          "pagesnoop advise gives the fix, and pagesnoop trial -- COMMAND tries "
                          "settings by restarts");
    return error_hint(
        error_new("the hottest memory is %s, so a huge page there could not be split again; "
                  "nothing was changed",
                  obstacle),
        "pagesnoop promote collapses it for good; pagesnoop advise gives the lasting fix");
}

struct error *choose_advised_blocks(struct advice *advice, struct switcher *switcher,
                                    struct trial_result *result)
{
    const struct advised_range *hottest_left = NULL;
    double tried = 0, left = 0;
    VECTOR_FOR_EACH(range, &advice->ranges) {
        pid_t pid = (pid_t)range->sampled->subject.pid;
        bool is_shared = false;
        if (range->collapsible)
            TRY(switcher_is_shared(switcher, pid, range->start, range->end, &is_shared));
        range->collapsible &= !is_shared;
        for (uint64_t address = range->start; range->collapsible && address < range->end;
             address += advice->snapshots->pmd_size)
            TRY(switcher_add(switcher, pid, address));
        *(range->collapsible ? &tried : &left) += range->small_weight;
        if (!range->collapsible && !hottest_left)
            hottest_left = range;
    }
    if (hottest_left && (left > tried || !switcher->blocks.count))
        return refusal(hottest_left);
    if (left > 0.05 * advice->heat->small.weight)
        trial_caution(result,
                      "Memory with %.0f%% of the small-page samples was left out, as it cannot be "
                      "switched in a running process. pagesnoop advise has its fix.",
                      100 * left / advice->heat->small.weight);
    return NULL;
}

struct huge_block {
    pid_t pid;
    uint64_t address;
    double weight;
    const char *sharers;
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
                                                         block->all.weight, who_shares(subject)});
        }
    }
    VECTOR_SORT(&blocks, hottest_first);
    struct error *error = NULL;
    for (size_t i = 0; i < blocks.count && !error &&
                       (switcher->blocks.count + 1) * size <= advice->options.budget;
         i++) {
        const struct huge_block *block = &blocks.items[i];
        bool is_shared = false;
        error = switcher_is_shared(switcher, block->pid, block->address, block->address + size,
                                   &is_shared);
        obstacle = is_shared ? block->sharers : obstacle;
        if (!error && !is_shared)
            error = switcher_add(switcher, block->pid, block->address);
    }
    VECTOR_FREE(&blocks);
    if (error || switcher->blocks.count)
        return error;
    if (obstacle)
        return error_new("the memory on huge pages is %s, so it cannot be split and put back; "
                         "nothing was changed",
                         obstacle);
    return error_hint(error_new("no sample fell on a huge page, so there is nothing to split"),
                      "leave --split out to learn what huge pages would gain");
}
