#include "pagesnoop/advice/hot_memory.h"

#include "advice/deployment.h"
#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/query/keys.h"

#include <inttypes.h>

enum {
    MOST_PIDS = 8 // in a command
};

char *subject_label(const struct subject *subject)
{
    const struct mapping_snapshot *seen = subject->mapping;
    struct owner_evidence evidence = snapshot_evidence(subject->process, seen);
    return mapping_label(&(struct mapping){
        .start = seen->start,
        .end = seen->end,
        .name = seen->role == ROLE_BSS ? subject->process->executable : seen->name,
        .role = seen->role,
        .owner = owner_identify(&evidence)->owner,
        .backing = seen->backing,
        .shared = seen->shared,
        .hugetlb = mapping_has_flag(seen, "ht")});
}

char *sampled_mapping_label(const struct sampled_mapping *sampled)
{
    const struct mapping_snapshot *seen = sampled->subject.mapping;
    bool says_more =
        seen && (seen->role == ROLE_BSS ||
                 (!mapping_recorded_owner(sampled->mapping) && !sampled->mapping->role));
    return says_more ? subject_label(&sampled->subject) : mapping_label(sampled->mapping);
}

// Returns the index of the entry that the range's mapping belongs to. `indexes` has each entry's
// plus 1, by the hashes of its label and its fix.
static size_t join(hot_memory_list *list, struct map *indexes, const struct advised_range *range)
{
    const struct subject *subject = &range->sampled->subject;
    struct hot_memory new = {.label = subject->variable
                                          ? xasprintf("the variable %s", subject->variable->name)
                                          : sampled_mapping_label(range->sampled),
                             .first = range};
    fix_init(&new.fix, subject, range->reasons, range->trial_budget);
    uint64_t *index = &map_slot(indexes, hash_text(new.label), fix_brief_hash(&new.fix))->number;
    if (*index) {
        free(new.label);
        fix_deinit(&new.fix);
    } else {
        VECTOR_PUSH(list, new);
        *index = list->count;
    }
    struct hot_memory *memory = &list->items[*index - 1];
    memory->is_spread |= subject->pid != memory->first->sampled->subject.pid;
    memory->mapping_holes += sampled_mapping_holes(range->sampled).value;
    return *index - 1;
}

static void add_range(struct hot_memory *memory, const struct advised_range *range)
{
    memory->bytes += range->bytes;
    memory->weight += range->small_weight;
    if (!range->collapsible) {
        memory->first_unreached = memory->first_unreached ?: range;
        return;
    }
    memory->first_reached = memory->first_reached ?: range;
    memory->reached_bytes += range->bytes;
    memory->reached_weight += range->small_weight;
}

// First touches have no weight.
DEFINE_ORDER(hottest_first, struct hot_memory,
             COMPARE(b->weight, a->weight) ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->first, b->first))

hot_memory_list hot_memory_find(const struct advice *advice)
{
    hot_memory_list list = {0};
    VECTOR_RESERVE(&list, 1);
    AUTO(map_deinit) struct map indexes = {0};
    AUTO(map_deinit) struct map by_mapping = {0}; // to an index plus 1, since a fix is costly
    VECTOR_FOR_EACH(range, &advice->ranges) {
        uint64_t *index = &map_slot(&by_mapping, (uintptr_t)range->sampled, 0)->number;
        if (!*index)
            *index = 1 + join(&list, &indexes, range);
        add_range(&list.items[*index - 1], range);
    }
    VECTOR_SORT(&list, hottest_first);
    return list;
}

void hot_memory_deinit(hot_memory_list *list)
{
    VECTOR_FOR_EACH(memory, list) {
        free(memory->label);
        fix_deinit(&memory->fix);
    }
    VECTOR_FREE(list);
}

char *advice_command(const struct advice *advice, const char *verb)
{
    AUTO(map_deinit) struct map named = {0};
    AUTO_BUFFER struct buffer pids = {0};
    VECTOR_FOR_EACH(range, &advice->ranges) {
        const struct subject *subject = &range->sampled->subject;
        if (!subject->has_exited && named.count < MOST_PIDS &&
            !map_slot(&named, subject->pid, 0)->number++)
            buffer_printf(&pids, "%s%" PRIu64, pids.size ? "," : "-p ", subject->pid);
    }
    const char *target = advice->options.target;
    if (!pids.size && (advice->ranges.count || !target))
        return NULL;
    struct buffer command = {0};
    buffer_printf(&command, "pagesnoop %s%s %s", verb,
                  advice->snapshots->is_of_code ? " --code" : "", target ?: buffer_text(&pids));
    if (advice->options.budget)
        buffer_printf(&command, " --budget %" PRIu64 "M", advice->options.budget / MIB);
    return buffer_text(&command);
}

char *watcher_command(const struct advice *advice, const struct subject *subject)
{
    if (subject->has_exited)
        return xasprintf("pagesnoop promote --watch -- %s", advice->options.command ?: "COMMAND");
    return (advice->options.budget ? NULL : deploy_watcher(subject))
               ?: advice_command(advice, "promote --watch");
}
