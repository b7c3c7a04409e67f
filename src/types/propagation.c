#include "types/propagation.h"

#include "types/candidates.h"
#include "types/flow_graph.h"

enum {
    // Until then each pass starts afresh, so that a type seen late in a loop is not lost.
    FRESH_PASSES = 12,
    MOST_PASSES = 48,
    MOST_DECLARED = 1 << 22, // added up over the instructions
    JOIN_COST = 16,
    FRAME_COST = 256,
};

struct propagation {
    struct program *program;
    struct declarations declarations;
    struct flow_graph graph;
    bool calls_clobber_all;
    // Step i has those from first_declared[i] up to the next step's.
    const struct declaration **declared;
    uint32_t *first_declared;
    struct block_state {
        struct machine_state *after; // NULL until it has run
        bool is_stale, has_frame;
        struct sum frame;
    } * blocks;
    traced_access_list *accesses; // set for the last pass
};

DEFINE_ORDER(by_address, struct traced_access, COMPARE(a->address, b->address))

static void propagation_deinit(struct propagation *run)
{
    for (size_t i = 0; run->blocks && i < run->graph.blocks.count; i++)
        free(run->blocks[i].after);
    free(run->blocks);
    free(run->declared);
    free(run->first_declared);
    flow_graph_deinit(&run->graph);
    declarations_deinit(&run->declarations);
}

// An empty range at a label may belong to the code before the label.
static size_t steps_covered(const struct flow_graph *graph, const struct declaration *declaration,
                            size_t *first)
{
    *first = flow_graph_position(graph, declaration->start);
    if (declaration->start < declaration->end)
        return flow_graph_position(graph, declaration->end) - *first;
    if (declaration->start > declaration->end || !*first || *first == graph->steps.count)
        return 0;
    const struct placed_step *next = &graph->steps.items[*first];
    enum step_flow before = next[-1].step.flow;
    return next->address == declaration->start && !next->is_target &&
           (before == STEP_NEXT || before == STEP_BRANCH || before == STEP_CALL);
}

static bool list_declarations(struct propagation *run)
{
    size_t steps = run->graph.steps.count, total = 0, first;
    uint32_t *starts = run->first_declared = xcalloc(steps + 2, sizeof(*starts));
    VECTOR_FOR_EACH(declaration, &run->declarations.all) {
        size_t count = steps_covered(&run->graph, declaration, &first);
        if ((total += count) > MOST_DECLARED)
            return false;
        for (size_t step = first; step < first + count; step++)
            starts[step + 2]++;
    }
    for (size_t step = 2; step < steps + 2; step++)
        starts[step] += starts[step - 1];
    run->declared = xcalloc(total, sizeof(*run->declared));
    VECTOR_FOR_EACH(declaration, &run->declarations.all) {
        size_t count = steps_covered(&run->graph, declaration, &first);
        for (size_t step = first; step < first + count; step++)
            run->declared[starts[step + 1]++] = declaration;
    }
    return true;
}

// Where an instruction set has no product with a constant, a register holds the constant.
static struct value product(struct value one, struct value other)
{
    bool is_first = value_is_exact(one, VALUE_NUMBER);
    struct value factor = is_first ? one : other;
    if (!value_is_exact(factor, VALUE_NUMBER) || factor.offset != (int32_t)factor.offset)
        return UNKNOWN_VALUE;
    return value_sum(value_constant(VALUE_NUMBER, 0), is_first ? other : one,
                     (int32_t)factor.offset);
}

static struct value result_of(const struct moment *moment, const struct effect *effect)
{
    const struct value *registers = moment->state->registers;
    struct sum sum = effect->sum;
    switch (effect->kind) {
    case EFFECT_LOAD:
        return effect->size == POINTER_SIZE ? moment_load(moment, sum) : UNKNOWN_VALUE;
    case EFFECT_EITHER:
    case EFFECT_PRODUCT: {
        struct value one = machine_state_sum(moment->state, moment->program, sum_of(sum.base, 0));
        struct value other =
            machine_state_sum(moment->state, moment->program, sum_of(sum.index, 0));
        return effect->kind == EFFECT_EITHER ? value_join(&moment->program->table, one, other)
                                             : product(one, other);
    }
    case EFFECT_MASK:
        return value_masked(sum.base == NO_REGISTER ? UNKNOWN_VALUE : registers[sum.base],
                            sum.constant);
    default:
        return machine_state_sum(moment->state, moment->program, sum);
    }
}

static void give_symbol(struct machine_state *state, uint8_t reg, uint32_t symbol)
{
    struct value *value = reg == NO_REGISTER ? NULL : &state->registers[reg];
    if (value && value->kind == VALUE_NUMBER && value->stride && !value->symbol)
        value->symbol = symbol;
}

// `number` is unique to the effect.
static void apply_effect(struct moment *moment, const struct effect *effect, uint32_t number)
{
    struct machine_state *state = moment->state;
    if (effect->kind == EFFECT_STORE) {
        struct value address = machine_state_sum(state, moment->program, effect->sum);
        if (value_is_exact(address, VALUE_FRAME))
            machine_state_store(state, address.offset, effect->size,
                                effect->reg == NO_REGISTER ? UNKNOWN_VALUE
                                                           : state->registers[effect->reg]);
        return;
    }
    if (effect->kind == EFFECT_SUM) {
        give_symbol(state, effect->sum.base, 2 * number + 1);
        give_symbol(state, effect->sum.index, 2 * number + 2);
    }
    struct value value = result_of(moment, effect);
    // Only the addresses of a program that is not position-independent fit in half a register.
    bool is_cut = effect->size < POINTER_SIZE && value.kind != VALUE_NUMBER &&
                  !(value.kind == VALUE_GLOBAL && moment->program->is_fixed);
    state->registers[effect->reg] = is_cut ? UNKNOWN_VALUE : value;
    if (effect->reg != SCRATCH_REGISTER && effect->reg != moment->program->set->stack_pointer)
        moment->declared_count = 0; // they were about the old value
}

// A register that C code reads after a call has survived it, so only the results are forgotten.
static void apply_call(const struct propagation *run, const struct placed_step *call,
                       struct machine_state *state)
{
    const struct instruction_set *set = run->program->set;
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++) {
        struct value *value = &state->registers[reg];
        if (reg == set->stack_pointer)
            continue;
        if (value_is_exact(*value, VALUE_FRAME)) // the callee may write there
            machine_state_store(state, value->offset, POINTER_SIZE, UNKNOWN_VALUE);
        if (run->calls_clobber_all || (set->results >> reg & 1))
            *value = UNKNOWN_VALUE;
    }
    state->registers[set->result] = value_pointing(call->result, 0);
}

static void note_access(const struct propagation *run, const struct moment *moment,
                        const struct placed_step *placed)
{
    struct access access = placed->step.access;
    struct traced_access traced = {placed->address, .size = access.size,
                                   .is_float = access.kind == ACCESS_FLOAT};
    struct member_path path;
    traced.untyped = access.kind == ACCESS_OPAQUE
                         ? UNTYPED_UNSUPPORTED
                         : moment_find_object(moment, access, &traced.object, &path);
    VECTOR_PUSH(run->accesses, traced);
}

static void run_step(const struct propagation *run, uint32_t index, struct machine_state *state)
{
    const struct placed_step *placed = &run->graph.steps.items[index];
    const struct step *step = &placed->step;
    uint32_t first = run->first_declared[index];
    struct moment moment = {run->program, state, run->declared + first,
                            run->first_declared[index + 1] - first};
    if (!budget_spend(&run->program->table.budget, 2 + moment.declared_count / 4))
        return;
    moment_apply_declarations(&moment);
    if (run->accesses && step->access.kind)
        note_access(run, &moment, placed);
    for (uint32_t i = 0; i < step->effect_count; i++)
        apply_effect(&moment, &step->effects[i], index * MOST_EFFECTS + i);
    for (uint32_t rest = step->clobbered; rest; rest &= rest - 1)
        state->registers[__builtin_ctz(rest)] = UNKNOWN_VALUE;
    if (step->flow == STEP_CALL)
        apply_call(run, placed, state);
}

// Where the ways in do not say where the frame is, the unwind tables do.
static void find_frame(const struct propagation *run, uint32_t index, struct machine_state *state)
{
    const struct block *block = &run->graph.blocks.items[index];
    struct block_state *known = &run->blocks[index];
    if (!block->count ||
        value_is_exact(state->registers[run->program->set->stack_pointer], VALUE_FRAME))
        return;
    if (!known->has_frame) {
        budget_spend(&run->program->table.budget, FRAME_COST);
        known->frame = program_frame(run->program, run->graph.steps.items[block->first].address);
        known->has_frame = true;
    }
    if (known->frame.base != NO_REGISTER)
        state->registers[known->frame.base] = value_constant(VALUE_FRAME, -known->frame.constant);
}

static void run_block(const struct propagation *run, uint32_t index, struct machine_state *state)
{
    const struct block *block = &run->graph.blocks.items[index];
    bool is_first = true;
    VECTOR_FOR_EACH(predecessor, &block->predecessors) {
        const struct machine_state *before = run->blocks[*predecessor].after;
        if (before && is_first)
            *state = *before;
        else if (before && budget_spend(&run->program->table.budget, JOIN_COST))
            machine_state_join(state, before, run->program);
        is_first &= !before;
    }
    if (is_first)
        machine_state_init(state);
    find_frame(run, index, state);
    for (uint32_t step = block->first; step < block->first + block->count; step++)
        run_step(run, step, state);
}

// Returns whether anything changed.
static bool run_pass(const struct propagation *run, bool is_fresh)
{
    bool changed = false;
    VECTOR_FOR_EACH(index, &run->graph.order) {
        struct block_state *block = &run->blocks[*index];
        if ((block->after && !block->is_stale) ||
            !budget_spend(&run->program->table.budget, JOIN_COST))
            continue;
        block->is_stale = false;
        struct machine_state state, joined;
        run_block(run, *index, &state);
        if (block->after && !is_fresh) {
            joined = *block->after;
            machine_state_join(&joined, &state, run->program);
            state = joined;
        }
        if (block->after && machine_state_equals(block->after, &state))
            continue;
        block->after = block->after ?: xmalloc(sizeof(state));
        *block->after = state;
        changed = true;
        VECTOR_FOR_EACH(successor, &run->graph.blocks.items[*index].successors)
            run->blocks[*successor].is_stale = true;
    }
    return changed;
}

void propagate_types(struct program *program, Dwarf_Die *function, traced_access_list *accesses)
{
    AUTO(propagation_deinit)
    struct propagation run = {.program = program,
                              .calls_clobber_all = die_language(function) == DW_LANG_Go};
    declarations_read(&run.declarations, &program->table, function);
    if (!flow_graph_build(&run.graph, program, function, &run.declarations) ||
        !list_declarations(&run))
        return;
    run.blocks = xcalloc(run.graph.blocks.count, sizeof(*run.blocks));
    for (int pass = 0; run_pass(&run, pass < FRESH_PASSES); pass++)
        if (pass == MOST_PASSES)
            return;
    run.accesses = accesses;
    struct machine_state state;
    VECTOR_FOR_EACH(index, &run.graph.order)
        run_block(&run, *index, &state);
    if (!program->table.budget.left)
        VECTOR_FREE(accesses);
    VECTOR_SORT(accesses, by_address);
}
