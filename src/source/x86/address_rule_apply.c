// Applies an address rule to one sample.
#include "pagesnoop/source/x86/address_rule.h"

#include <sys/mman.h>

// A path that the sample's registers do not rule out.
struct candidate {
    const struct path *path;
    uint64_t address, base;
};

static bool fits(const struct path *path, const struct x86_registers *registers,
                 struct candidate *candidate)
{
    for (unsigned rest = path->conditions; rest; rest &= rest - 1)
        if (!condition_holds(__builtin_ctz(rest), registers->values[X86_FLAGS]))
            return false;
    struct results results;
    bool passed = formula_run(&path->formula, registers, &results);
    *candidate = (struct candidate){path, results.slots[path->address], results.slots[path->base]};
    return passed;
}

static bool is_accessible(struct target_view *view, uint64_t address, uint64_t size)
{
    const struct mapping_range *range = view->find_range(view, address);
    return range && range->protection != PROT_NONE && size <= range->end - address;
}

// Whether a surviving summand is the pointer that an index was added to.
static bool base_is_pointer(const struct candidate *candidate, struct target_view *view)
{
    const uint64_t low_memory = 4 * GIB;
    uint64_t base = candidate->base;
    // Beside an unscaled unknown, a small value may be the offset and only look like an address.
    if (!candidate->path->base || (!candidate->path->rest_is_index && base < low_memory))
        return false;
    // Runtimes add compressed pointers to such a base, and reach many mappings from it.
    return base % low_memory != 0 && is_accessible(view, base, 1);
}

static void set_address(struct sample *sample, uint64_t address, enum accuracy accuracy)
{
    sample->address = address;
    sample->accuracy = accuracy;
    sample->cause = accuracy == ACCURACY_MAPPING ? CAUSE_MAPPING_ONLY : CAUSE_NONE;
}

static void conclude(const struct candidate *candidate, const struct x86_registers *registers,
                     struct chain_history *history, struct target_view *view, struct sample *sample)
{
    const struct path *path = candidate->path;
    sample->cause = path->cause;
    if (path->cause == CAUSE_NONE && path->span &&
        !is_accessible(view, candidate->address, path->span))
        sample->cause = CAUSE_NO_ACCESS;
    if (sample->cause == CAUSE_NO_ACCESS)
        return;
    sample->op = path->op;
    sample->ip = registers->values[X86_IP] + (uint64_t)(int64_t)path->distance;
    if (path->cause == CAUSE_NONE) {
        set_address(sample, candidate->address, ACCURACY_DECODED);
        return;
    }

    uint64_t next = 0;
    enum accuracy accuracy = chain_stand_in(&path->chain, history, registers, view, &next);
    if (accuracy != ACCURACY_NONE)
        set_address(sample, next, accuracy);
    else if (base_is_pointer(candidate, view))
        set_address(sample, candidate->base, ACCURACY_MAPPING);
}

// An access that completed cannot have been to unmapped memory.
static size_t drop_impossible(struct candidate *candidates, size_t count, struct target_view *view)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct path *path = candidates[i].path;
        if (path->cause != CAUSE_NONE || path->span ||
            is_accessible(view, candidates[i].address, 1))
            candidates[kept++] = candidates[i];
    }
    return kept;
}

static bool agree(const struct candidate *a, const struct candidate *b)
{
    enum cause cause = a->path->cause;
    return cause == b->path->cause && cause != CAUSE_CLOBBERED && a->address == b->address &&
           a->path->op == b->path->op;
}

static bool has_begun(const struct address_rule *rule, const struct x86_registers *registers)
{
    if (rule->count_bits)
        return low_bits(registers->values[X86_CX], rule->count_bits) != 0;
    return registers->values[X86_FLAGS] & X86_RESUME;
}

void address_rule_apply(const struct address_rule *rule, const struct x86_registers *registers,
                        struct chain_history *history, struct target_view *view,
                        struct sample *sample)
{
    struct candidate candidates[MOST_PREDECESSORS];
    size_t count = 0;
    if (has_begun(rule, registers)) {
        count += fits(&rule->current, registers, candidates);
    } else {
        for (size_t i = 0; i < rule->path_count; i++)
            count += fits(&rule->paths[i], registers, &candidates[count]);
    }
    if (count > 1)
        count = drop_impossible(candidates, count, view);

    sample->cause = rule->cause;
    for (size_t i = 1; i < count; i++)
        if (!agree(&candidates[0], &candidates[i]))
            return;
    if (count)
        conclude(&candidates[0], registers, history, view, sample);
}
