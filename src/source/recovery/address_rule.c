// Builds address rules.
#include "source/recovery/address_rule.h"

#include "source/recovery/basic_block.h"

enum {
    MOST_SUMMANDS = 8,
    EXITS = 2,
    RECENT_LENGTH = 4,
    COMPARISON_DISTANCE = 4, // how far before a branch to look for what set its flags
};

// Sets all that does not depend on registers. The cause is CAUSE_NONE if an address is worth
// seeking.
static void describe_access(const struct instruction_summary *instruction, size_t sampled_offset,
                            struct path *path)
{
    if (!instruction || instruction->op == OP_UNKNOWN) {
        path->cause = CAUSE_NO_ACCESS;
        return;
    }
    path->op = instruction->op;
    path->cause = instruction->cause;
    path->distance = (int32_t)(instruction->offset - sampled_offset);
    path->span = instruction->span;
    path->is_thread_local = instruction->is_thread_local;
    path->is_gather = instruction->is_gather;
}

static bool is_scaled(const struct trace *trace, const struct term *term)
{
    const struct term *factor = &trace->terms[term->right];
    return (term->operation == TERM_SHIFT_LEFT || term->operation == TERM_MULTIPLY) &&
           factor->operation == TERM_CONSTANT && factor->constant;
}

static bool is_negative_displacement(const struct term *term)
{
    return term->operation == TERM_CONSTANT && term->constant >= (uint64_t)INT32_MIN;
}

// Splits a lost address into its summands, and takes the only known one that can be a pointer.
static void find_base(struct solver *solver, term_id address, struct path *path)
{
    const struct trace *trace = solver->trace;
    term_id pending[MOST_SUMMANDS] = {address};
    term_id base = 0, displacement = 0;
    path->rest_is_index = true;
    for (size_t i = 0, count = 1; i < count; i++) {
        const struct term *term = &trace->terms[pending[i]];
        if (is_scaled(trace, term) || is_negative_displacement(term))
            continue;
        if (term->operation == TERM_CONSTANT && term->constant <= UINT32_MAX) {
            if (term->constant > trace->terms[displacement].constant || !displacement)
                displacement = pending[i];
        } else if (solver_knows(solver, pending[i])) {
            if (base)
                return;
            base = pending[i];
        } else if (term->operation == TERM_ADD && count + 2 <= MOST_SUMMANDS) {
            pending[count++] = term->left;
            pending[count++] = term->right;
        } else {
            path->rest_is_index = false;
        }
    }
    if (path->is_thread_local)
        return;
    // Code at a fixed address names a static array by its displacement.
    path->base = solver_emit(solver, base || !path->rest_is_index ? base : displacement);
}

static void solve_access(struct solver *solver, struct traced_access access, struct path *path)
{
    path->address = solver_emit(solver, access.address);
    path->source = solver_emit(solver, access.source);
    if (!path->address) {
        path->cause = CAUSE_CLOBBERED;
        find_base(solver, access.address, path);
    }
}

// Runs the block, after which the instruction at `next_offset` runs.
static struct traced_access trace_block(struct trace *trace, const struct listing *listing,
                                        const struct basic_block *block,
                                        const struct instruction_summary *accessor,
                                        size_t next_offset)
{
    struct traced_access access = {0};
    for (size_t i = block->count; i--;) {
        const struct instruction_summary *instruction = &block->instructions[i];
        listing->isa->trace_run(trace, listing, instruction->offset,
                                i ? instruction[-1].offset : next_offset,
                                instruction == accessor ? &access : NULL);
    }
    return access;
}

static void find_reload(const struct listing *listing, const struct basic_block *block,
                        size_t offset, struct reload *reload)
{
    struct trace trace;
    struct traced_load loads[LONGEST_BLOCK];
    size_t count = 0;
    trace_init(&trace, listing, offset);
    for (size_t i = block->count; i--;) {
        const struct instruction_summary *instruction = &block->instructions[i];
        bool is_load = instruction->load.memory_bits && !instruction->is_thread_local &&
                       instruction->cause == CAUSE_NONE;
        struct traced_access access = {0};
        listing->isa->trace_run(&trace, listing, instruction->offset,
                                i ? instruction[-1].offset : offset, is_load ? &access : NULL);
        if (is_load)
            loads[count++] = (struct traced_load){
                access.address, trace.registers[instruction->load.number], instruction->load};
        if (is_load && !i)
            reload_find(&trace, loads, count, reload);
    }
}

// The latest access of a block that ends in none, unless its address is not a plain one.
static const struct instruction_summary *recent_accessor(const struct basic_block *block)
{
    for (size_t i = 0; i < min_u64(block->count, RECENT_LENGTH); i++) {
        const struct instruction_summary *instruction = &block->instructions[i];
        if (instruction->op != OP_UNKNOWN)
            return instruction->cause || instruction->is_thread_local || instruction->span ||
                           instruction->is_on_stack
                       ? NULL
                       : instruction;
    }
    return NULL;
}

static struct path build_path(const struct listing *listing, const struct basic_block *block,
                              size_t offset)
{
    struct path path = {.way_in =
                            block->count ? (int32_t)(block->instructions[0].offset - offset) : 0};
    const struct instruction_summary *accessor = basic_block_accessor(listing, block);
    describe_access(accessor, offset, &path);

    struct trace trace;
    trace_init(&trace, listing, offset);
    struct traced_access access =
        trace_block(&trace, listing, block, accessor ?: recent_accessor(block), offset);
    path.conditions = trace.conditions;
    struct solver solver;
    solver_init_backward(&solver, &trace, &path.formula);
    if (path.cause == CAUSE_NONE)
        solve_access(&solver, access, &path);
    else if (!accessor)
        path.earlier = solver_emit(&solver, access.address);
    return path;
}

static void rest_on(struct address_rule *rule, const struct basic_block *block, size_t offset)
{
    for (size_t i = 0; i < block->count; i++) {
        int32_t first = (int32_t)(block->instructions[i].offset - offset);
        int32_t end = first + block->instructions[i].length;
        rule->first = first < rule->first ? first : rule->first;
        rule->end = end > rule->end ? end : rule->end;
    }
}

// A branch changes no register, so those before it tell where it leads. Without the flags, that
// takes the comparison.
static void build_exits(const struct listing *listing, size_t offset, struct address_rule *rule)
{
    struct basic_block block;
    basic_block_collect(listing, offset, listing->isa->condition_holds ? 1 : COMPARISON_DISTANCE,
                        &block);
    rest_on(rule, &block, offset);
    const struct instruction_summary *branch = &block.instructions[0];
    rule->exits = xcalloc(EXITS, sizeof(*rule->exits));
    for (size_t i = 0; i < EXITS; i++) {
        size_t next = i ? branch->target : offset + branch->length;
        struct trace trace;
        trace_init(&trace, listing, offset);
        trace_block(&trace, listing, &block, NULL, next);
        struct path *path = &rule->exits[i];
        path->distance = (int32_t)(next - offset);
        path->conditions = trace.conditions;
        struct solver solver;
        solver_init_backward(&solver, &trace, &path->formula);
        formula_trim(&path->formula);
    }
}

// For an instruction that is about to run.
static struct path build_pending_path(const struct listing *listing,
                                      const struct instruction_summary *instruction)
{
    struct path path = {0};
    describe_access(instruction, instruction->offset, &path);
    if (path.cause != CAUSE_NONE)
        return path;
    struct trace trace;
    trace_init_at_sample(&trace, listing, instruction->offset);
    struct traced_access access = listing->isa->trace_access(&trace, listing, instruction->offset);
    struct solver solver;
    solver_init(&solver, &trace, &path.formula);
    solve_access(&solver, access, &path);
    formula_trim(&path.formula);
    return path;
}

static void build_current(const struct listing *listing, size_t offset, struct address_rule *rule)
{
    struct instruction_summary instruction;
    if (!listing->isa->summarize(listing, offset, &instruction)) {
        rule->current.cause = CAUSE_UNDECODABLE;
        return;
    }
    rule->end = instruction.length;
    rule->count_bits = instruction.count_bits;
    rule->current = build_pending_path(listing, &instruction);
    if (instruction.flow == FLOW_BRANCH)
        build_exits(listing, offset, rule);
}

static void add_path(struct address_rule *rule, struct path *path)
{
    formula_trim(&path->formula);
    rule->paths = xreallocarray(rule->paths, rule->path_count + 1, sizeof(*path));
    rule->paths[rule->path_count++] = *path;
}

static void path_deinit(struct path *path)
{
    formula_deinit(&path->formula);
    formula_deinit(&path->chain.formula);
    formula_deinit(&path->reload.formula);
}

// Looks at the last few instructions of one way in. That usually settles it if it is surely the
// only one; otherwise a longer trace gives more checks. Returns whether it ends in an access.
static bool try_short_path(const struct listing *listing, const struct predecessors *before,
                           size_t index, size_t offset, struct address_rule *rule)
{
    struct basic_block block;
    basic_block_collect(listing, before->offsets[index], DECIDING_LENGTH, &block);
    rest_on(rule, &block, offset);
    if (!basic_block_accessor(listing, &block))
        return false;
    if (before->count > 1 || before->incomplete || !listing->is_function)
        return true;
    struct path path = build_path(listing, &block, offset);
    if (path.cause == CAUSE_CLOBBERED)
        path_deinit(&path);
    else
        add_path(rule, &path);
    return true;
}

// A collector's barrier branches to a slow path, far away in generated code, which comes back just
// after the branch with other flags. Returns the length of the block's part after such a branch.
static size_t length_after_far_branch(const struct listing *listing,
                                      const struct basic_block *block)
{
    for (size_t i = 1; !listing->is_function && i < block->count; i++) {
        const struct instruction_summary *branch = &block->instructions[i];
        if (branch->flow == FLOW_BRANCH && branch->target >= listing->size)
            return i;
    }
    return 0;
}

static void build_paths_after(const struct listing *listing, size_t offset,
                              struct address_rule *rule)
{
    struct predecessors before;
    listing_predecessors(listing, offset, &before);
    rule->cause = before.incomplete && !before.count ? CAUSE_UNDECODABLE : CAUSE_NO_ACCESS;
    if (before.called)
        return;
    for (size_t i = 0; i < before.count; i++)
        if (try_short_path(listing, &before, i, offset, rule))
            rule->cause = CAUSE_UNDECODABLE;
    if (rule->cause == CAUSE_NO_ACCESS || before.incomplete || rule->path_count)
        return;

    for (size_t i = 0; i < before.count; i++) {
        struct basic_block block;
        basic_block_collect(listing, before.offsets[i], LONGEST_BLOCK, &block);
        rest_on(rule, &block, offset);
        struct path path = build_path(listing, &block, offset);
        if (path.cause == CAUSE_CLOBBERED && !path.is_thread_local &&
            basic_block_accessor(listing, &block) == &block.instructions[0]) {
            chain_find(listing, &block.instructions[0], &path.chain);
            find_reload(listing, &block, offset, &path.reload);
        }
        add_path(rule, &path);

        block.count = before.count == 1 ? length_after_far_branch(listing, &block) : 0;
        block.starts_at_entry = false;
        if (basic_block_accessor(listing, &block)) {
            path = build_path(listing, &block, offset);
            path.is_last_resort = true;
            add_path(rule, &path);
        }
    }
}

static void build_path_at(const struct listing *listing, size_t offset, struct address_rule *rule)
{
    struct basic_block block;
    basic_block_collect(listing, offset, 2, &block);
    rest_on(rule, &block, offset);
    rule->cause = block.count ? CAUSE_NO_ACCESS : CAUSE_UNDECODABLE;
    if (basic_block_accessor(listing, &block) != &block.instructions[0])
        return;
    struct path path = build_pending_path(listing, &block.instructions[0]);
    add_path(rule, &path);
}

struct address_rule *address_rule_create(const struct listing *listing, size_t offset,
                                         enum landing landing)
{
    struct address_rule *rule = xcalloc(1, sizeof(*rule));
    rule->isa = listing->isa;
    build_current(listing, offset, rule);
    if (landing == LANDING_AT)
        build_path_at(listing, offset, rule);
    else
        build_paths_after(listing, offset, rule);
    return rule;
}

void address_rule_destroy(struct address_rule *rule)
{
    if (!rule)
        return;
    for (size_t i = 0; i < rule->path_count; i++)
        path_deinit(&rule->paths[i]);
    free(rule->paths);
    for (size_t i = 0; rule->exits && i < EXITS; i++)
        path_deinit(&rule->exits[i]);
    free(rule->exits);
    path_deinit(&rule->current);
    free(rule);
}

static size_t formulas_size(const struct path *path)
{
    return (path->formula.nodes.capacity + path->chain.formula.nodes.capacity +
            path->reload.formula.nodes.capacity) *
           sizeof(struct formula_node);
}

size_t address_rule_size(const struct address_rule *rule)
{
    size_t size = sizeof(*rule) + formulas_size(&rule->current);
    for (size_t i = 0; i < rule->path_count; i++)
        size += sizeof(struct path) + formulas_size(&rule->paths[i]);
    for (size_t i = 0; rule->exits && i < EXITS; i++)
        size += sizeof(struct path) + formulas_size(&rule->exits[i]);
    return size;
}
