// Applies an address rule to one sample.
#include "source/recovery/address_rule.h"

#include <sys/mman.h>

// A path that the sample's registers do not rule out.
struct candidate {
    const struct path *path;
    uint64_t address, base, source, earlier;
    enum cause cause;
};

// A copy's side that comes from memory takes this many times the time of one that is cached.
enum {
    COLD_SIDE_WEIGHT = 3,
    NEARLY_ALL = 15, // of 16
    MOST_JOINS = 16384,
    LINE_BITS = 6,
    PAGE_BITS = 12
};

static bool fits(const struct isa *isa, const struct path *path, const struct registers *registers,
                 struct target_view *view, struct candidate *candidate)
{
    for (unsigned rest = path->conditions; rest; rest &= rest - 1)
        if (!isa->condition_holds(__builtin_ctz(rest), registers->values[REGISTER_FLAGS]))
            return false;
    struct results results;
    bool passed = formula_run(&path->formula, registers, &results);
    *candidate = (struct candidate){path,
                                    results.slots[path->address] & isa->address_mask,
                                    results.slots[path->base] & isa->address_mask,
                                    results.slots[path->source],
                                    results.slots[path->earlier],
                                    path->cause};
    if (path->is_thread_local) {
        uint64_t pointer = view->thread_pointer(view);
        candidate->address += pointer;
        candidate->cause = pointer ? path->cause : CAUSE_SEGMENT;
    }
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
    if (base % low_memory == 0 || !is_accessible(view, base, 1))
        return false;
    // madvise on a part of an array splits its mapping, and the index may reach past the split.
    struct mapping_range range = *view->find_range(view, base);
    const struct mapping_range *above = view->find_range(view, range.end);
    return !above || above->mapping == range.mapping || above->protection != range.protection ||
           above->mapping->inode != range.mapping->inode;
}

static void set_address(struct sample *sample, uint64_t address, enum accuracy accuracy)
{
    sample->address = address;
    sample->accuracy = accuracy;
    sample->cause = accuracy == ACCURACY_MAPPING ? CAUSE_MAPPING_ONLY : CAUSE_NONE;
}

static unsigned side_weight(struct sample_history *history, uint64_t process, uint64_t address)
{
    uint64_t page = hash_u64(address >> PAGE_BITS ^ process << 48);
    uint64_t *recent = &history->copied_pages[page % ARRAY_SIZE(history->copied_pages)];
    bool is_cached = *recent == page;
    // Most pages that come once then leave the table to those that keep coming.
    if (hash_u64(++history->draws) % 4 == 0)
        *recent = page;
    return is_cached ? 1 : COLD_SIDE_WEIGHT;
}

// A sample has one address, so a copy's samples are dealt out between its sides.
static bool goes_to_source(const struct candidate *copy, struct sample_history *history,
                           uint64_t process)
{
    unsigned source = side_weight(history, process, copy->source);
    unsigned both = source + side_weight(history, process, copy->address);
    return hash_u64(++history->draws) % both < source;
}

// Returns whether a breakpoint would see an address that this could not give.
static bool conclude(const struct candidate *candidate, const struct registers *registers,
                     struct sample_history *history, struct target_view *view,
                     struct sample *sample)
{
    const struct path *path = candidate->path;
    sample->cause = candidate->cause;
    if (sample->cause == CAUSE_NONE && path->span &&
        !is_accessible(view, candidate->address, path->span))
        sample->cause = CAUSE_NO_ACCESS;
    if (sample->cause == CAUSE_NO_ACCESS)
        return false;
    sample->op = path->op;
    sample->ip = registers->values[REGISTER_IP] + (uint64_t)(int64_t)path->distance;
    if (sample->cause == CAUSE_NONE) {
        bool reads = path->source && goes_to_source(candidate, history, view->process);
        sample->op = reads ? OP_LOAD : path->op;
        set_address(sample, reads ? candidate->source : candidate->address, ACCURACY_DECODED);
    }
    if (sample->cause != CAUSE_CLOBBERED)
        return false;

    uint64_t next = 0;
    enum accuracy accuracy = chain_stand_in(&path->chain, &history->chains, registers, view, &next);
    uint64_t reloaded = 0;
    if (accuracy != ACCURACY_INFERRED)
        reloaded = reload_address(&path->reload, &history->reloads, registers, view)
                       ?: chain_step_back(&path->chain, &history->chains, registers, view);
    if (reloaded)
        set_address(sample, reloaded, ACCURACY_INFERRED);
    else if (accuracy != ACCURACY_NONE)
        set_address(sample, next, accuracy);
    else if (base_is_pointer(candidate, view))
        set_address(sample, candidate->base, ACCURACY_MAPPING);
    return sample->cause != CAUSE_NONE && !path->is_gather;
}

// An access that completed cannot have been to unmapped memory.
static size_t drop_impossible(struct candidate *candidates, size_t count, struct target_view *view)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct path *path = candidates[i].path;
        if (candidates[i].cause != CAUSE_NONE || path->span ||
            is_accessible(view, candidates[i].address, 1))
            candidates[kept++] = candidates[i];
    }
    return kept;
}

// Two ways may read the same node, as its left or its right child, and only one of them end in
// that load. The memory is then the same whichever ran.
static size_t drop_alike(struct candidate *candidates, size_t count)
{
    for (size_t i = count; i--;) {
        bool is_alike = false;
        for (size_t j = 0; candidates[i].earlier && j < count; j++)
            is_alike |= candidates[j].cause == CAUSE_NONE &&
                        !((candidates[j].address ^ candidates[i].earlier) >> LINE_BITS);
        if (is_alike)
            candidates[i] = candidates[--count];
    }
    return count;
}

// That says nothing of the time, so it counts only where the samples that leave no doubt are
// nearly all accesses.
static size_t weigh_ways(struct candidate *candidates, size_t count, struct map *joins, uint64_t ip,
                         uint64_t process)
{
    if (joins->count >= MOST_JOINS)
        map_deinit(joins);
    uint64_t *outcomes = &map_slot(joins, ip, process)->number;
    if (count == 1)
        *outcomes = (uint16_t)(*outcomes << 1 | (candidates->cause != CAUSE_NO_ACCESS));
    return __builtin_popcountll(*outcomes) >= NEARLY_ALL ? drop_alike(candidates, count) : count;
}

static bool agree(const struct candidate *a, const struct candidate *b)
{
    if (a->cause != b->cause || a->path->op != b->path->op)
        return false;
    // Both sides of a branch to the next instruction, or two ways from one load.
    return a->cause == CAUSE_CLOBBERED ? a->path->distance == b->path->distance
                                       : a->address == b->address;
}

// Where a conditional branch that is about to run leads, or 0 if the registers do not tell.
static uint64_t predict_exit(const struct address_rule *rule, const struct registers *registers,
                             struct target_view *view)
{
    struct candidate unused;
    bool first = fits(rule->isa, &rule->exits[0], registers, view, &unused);
    bool second = fits(rule->isa, &rule->exits[1], registers, view, &unused);
    if (first == second)
        return 0;
    return registers->values[REGISTER_IP] + (uint64_t)(int64_t)rule->exits[second].distance;
}

static bool all_agree(const struct candidate *candidates, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (!agree(&candidates[0], &candidates[i]))
            return false;
    return true;
}

// Ways without an access are asked about first: they are mostly the slow paths, and a way that is
// never taken costs nothing to watch.
static size_t drop_rare(struct candidate *candidates, size_t count, uint64_t ip,
                        struct decode_request *request)
{
    for (int accesses = 0; accesses < 2; accesses++)
        for (size_t i = count; i-- && !all_agree(candidates, count);)
            if ((candidates[i].cause != CAUSE_NO_ACCESS) == accesses &&
                request->way_is_rare(request, ip + (uint64_t)(int64_t)candidates[i].path->way_in))
                candidates[i] = candidates[--count];
    return count;
}

void address_rule_apply(const struct address_rule *rule, const struct registers *registers,
                        struct sample_history *history, struct decode_request *request,
                        struct sample *sample)
{
    struct target_view *view = request->view;
    uint64_t ip = registers->values[REGISTER_IP];
    const struct isa *isa = rule->isa;
    if (request->is_probe && rule->exits)
        request->next_ip = predict_exit(rule, registers, view);
    struct candidate candidates[MOST_PREDECESSORS];
    size_t count = 0;
    if (request->is_probe || (isa->has_begun && isa->has_begun(registers, rule->count_bits))) {
        count += fits(isa, &rule->current, registers, view, candidates);
    } else {
        for (size_t i = 0; i < rule->path_count && !(count && rule->paths[i].is_last_resort); i++)
            count += fits(isa, &rule->paths[i], registers, view, &candidates[count]);
    }
    if (count > 1)
        count = drop_impossible(candidates, count, view);
    if (rule->path_count > 1 && !request->is_probe)
        count = weigh_ways(candidates, count, &history->joins, ip, view->process);
    if (count > 1 && request->way_is_rare)
        count = drop_rare(candidates, count, ip, request);
    sample->cause = rule->cause;
    if (count && all_agree(candidates, count))
        request->wants_probe = conclude(&candidates[0], registers, history, view, sample);
}
