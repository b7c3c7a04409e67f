// Builds address rules.
#include "pagesnoop/source/x86/address_rule.h"

#include "pagesnoop/source/x86/basic_block.h"

enum {
    MOST_SUMMANDS = 8
};

// Sets all that does not depend on registers. The cause is CAUSE_NONE if an address is worth
// seeking.
static void describe_access(const struct instruction *instruction, size_t sampled_offset,
                            struct path *path)
{
    const ZydisDecodedOperand *access = instruction ? instruction_access(instruction) : NULL;
    if (!access) {
        path->cause = CAUSE_NO_ACCESS;
        return;
    }
    path->op = access_op(access);
    path->distance = (int32_t)(instruction->offset - sampled_offset);
    if (instruction_may_skip_access(instruction))
        path->span = max_u64(access->size / 8, 1);
    // 64-bit programs keep the thread pointer in fs.
    path->is_thread_local =
        access->mem.segment == ZYDIS_REGISTER_FS && instruction->info.stack_width == 64;
    path->is_gather = access->mem.type == ZYDIS_MEMOP_TYPE_VSIB;
    if (!path->is_thread_local &&
        (access->mem.segment == ZYDIS_REGISTER_FS || access->mem.segment == ZYDIS_REGISTER_GS))
        path->cause = CAUSE_SEGMENT;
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

static term_id trace_path(struct trace *trace, const struct basic_block *block,
                          const struct instruction *accessor, term_id *source)
{
    term_id address = 0;
    for (size_t i = block->count; i--;) {
        const struct instruction *instruction = &block->instructions[i];
        const ZydisDecodedOperand *access =
            instruction == accessor ? instruction_access(instruction) : NULL;
        if (access && !instruction_is_string(instruction))
            address = trace_address(trace, instruction, access);
        trace_run(trace, instruction, i ? instruction[-1].offset : trace->sampled_offset);
        if (access && instruction_is_string(instruction))
            address = trace_last_element(trace, instruction, access);
        if (access && instruction_copy_source(instruction))
            *source = trace_last_element(trace, instruction, instruction_copy_source(instruction));
    }
    return address;
}

static struct path build_path(const struct listing *listing, const struct basic_block *block,
                              size_t offset)
{
    struct path path = {.way_in =
                            block->count ? (int32_t)(block->instructions[0].offset - offset) : 0};
    const struct instruction *accessor = basic_block_accessor(block);
    describe_access(accessor, offset, &path);

    struct trace trace;
    trace_init(&trace, listing->bits, offset);
    term_id source = 0, address = trace_path(&trace, block, accessor, &source);
    path.conditions = trace.conditions;
    struct solver solver;
    solver_init_backward(&solver, &trace, &path.formula);
    if (path.cause != CAUSE_NONE)
        return path;

    path.address = solver_emit(&solver, address);
    path.source = solver_emit(&solver, source);
    if (!path.address) {
        path.cause = CAUSE_CLOBBERED;
        find_base(&solver, address, &path);
    }
    return path;
}

static void rest_on(struct address_rule *rule, const struct instruction *instruction, size_t offset)
{
    int32_t first = (int32_t)(instruction->offset - offset);
    int32_t end = first + instruction->info.length;
    rule->first = first < rule->first ? first : rule->first;
    rule->end = end > rule->end ? end : rule->end;
}

static void build_current(const struct listing *listing, size_t offset, struct address_rule *rule)
{
    struct path *path = &rule->current;
    rule->condition = NO_CONDITION;
    struct instruction instruction;
    if (!listing_decode(listing, offset, &instruction)) {
        path->cause = CAUSE_UNDECODABLE;
        return;
    }
    rest_on(rule, &instruction, offset);
    describe_access(&instruction, offset, path);
    rule->condition = instruction_condition(&instruction.info);
    rule->if_taken = (int32_t)instruction_target(&instruction.info, 0);
    rule->if_not_taken = instruction.info.length;
    if (instruction_repeats(&instruction))
        rule->count_bits = instruction.info.address_width;
    if (path->cause != CAUSE_NONE)
        return;

    struct trace trace;
    trace_init_at_sample(&trace, listing->bits, offset);
    term_id address = trace_address(&trace, &instruction, instruction_access(&instruction));
    const ZydisDecodedOperand *copied = instruction_copy_source(&instruction);
    term_id source = copied ? trace_address(&trace, &instruction, copied) : 0;
    struct solver solver;
    solver_init(&solver, &trace, &path->formula);
    path->address = solver_emit(&solver, address);
    path->source = solver_emit(&solver, source);
    if (!path->address) {
        path->cause = CAUSE_CLOBBERED;
        find_base(&solver, address, path);
    }
    formula_trim(&path->formula);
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
}

// Looks at the last few instructions of one way in. That usually settles it if it is surely the
// only one; otherwise a longer trace gives more checks. Returns whether it ends in an access.
static bool try_short_path(const struct listing *listing, const struct predecessors *before,
                           size_t index, size_t offset, struct address_rule *rule)
{
    struct basic_block block;
    basic_block_collect(listing, before->offsets[index], DECIDING_LENGTH, &block);
    for (size_t i = 0; i < block.count; i++)
        rest_on(rule, &block.instructions[i], offset);
    if (!basic_block_accessor(&block))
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
        const struct instruction *branch = &block->instructions[i];
        if (instruction_flow(&branch->info) == FLOW_BRANCH &&
            instruction_target(&branch->info, branch->offset) >= listing->size)
            return i;
    }
    return 0;
}

static void build_paths(const struct listing *listing, size_t offset, struct address_rule *rule)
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
        for (size_t j = 0; j < block.count; j++)
            rest_on(rule, &block.instructions[j], offset);
        struct path path = build_path(listing, &block, offset);
        if (path.cause == CAUSE_CLOBBERED && !path.is_thread_local &&
            basic_block_accessor(&block) == &block.instructions[0])
            chain_find(listing, &block.instructions[0], &path.chain);
        add_path(rule, &path);

        block.count = before.count == 1 ? length_after_far_branch(listing, &block) : 0;
        block.starts_at_entry = false;
        if (basic_block_accessor(&block)) {
            path = build_path(listing, &block, offset);
            path.is_last_resort = true;
            add_path(rule, &path);
        }
    }
}

struct address_rule *address_rule_create(const struct listing *listing, size_t offset)
{
    struct address_rule *rule = xcalloc(1, sizeof(*rule));
    build_current(listing, offset, rule);
    build_paths(listing, offset, rule);
    return rule;
}

void address_rule_destroy(struct address_rule *rule)
{
    if (!rule)
        return;
    for (size_t i = 0; i < rule->path_count; i++)
        path_deinit(&rule->paths[i]);
    free(rule->paths);
    path_deinit(&rule->current);
    free(rule);
}

size_t address_rule_size(const struct address_rule *rule)
{
    size_t steps = rule->current.formula.steps.capacity;
    for (size_t i = 0; i < rule->path_count; i++) {
        const struct path *path = &rule->paths[i];
        steps += path->formula.steps.capacity + path->chain.formula.steps.capacity;
    }
    return sizeof(*rule) + rule->path_count * sizeof(struct path) + steps * sizeof(struct step);
}
