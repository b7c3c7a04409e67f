#include "source/recovery/formula.h"

#include <string.h>

static bool has_operands(enum operation operation)
{
    return operation >= TERM_ADD;
}

bool solver_knows(const struct solver *solver, term_id term)
{
    return solver->ways[term].operation != TERM_OPAQUE;
}

static bool follows_from_operands(const struct solver *solver, const struct term *term)
{
    if (!has_operands(term->operation))
        return term->operation != TERM_OPAQUE;
    return solver_knows(solver, term->left) && solver_knows(solver, term->right);
}

static void solve_forward(struct solver *solver)
{
    const struct trace *trace = solver->trace;
    for (size_t id = 1; id < trace->count; id++)
        if (!solver_knows(solver, id) && follows_from_operands(solver, &trace->terms[id]))
            solver->ways[id] = trace->terms[id];
}

// Learns one operand from the result and the other operand. Returns whether it did.
static bool undo(struct solver *solver, term_id id)
{
    const struct term *term = &solver->trace->terms[id];
    enum operation operation = term->operation;
    if (operation != TERM_ADD && operation != TERM_SUBTRACT && operation != TERM_XOR)
        return false;
    bool has_left = solver_knows(solver, term->left);
    if (!solver_knows(solver, id) || has_left == solver_knows(solver, term->right))
        return false;

    term_id known = has_left ? term->left : term->right;
    struct term way = {.operation = operation, .left = id, .right = known};
    if (operation == TERM_ADD)
        way.operation = TERM_SUBTRACT;
    else if (operation == TERM_SUBTRACT && has_left)
        way = (struct term){.operation = TERM_SUBTRACT, .left = known, .right = id};
    else if (operation == TERM_SUBTRACT)
        way.operation = TERM_ADD;
    solver->ways[has_left ? term->right : term->left] = way;
    return true;
}

static slot_id add_node(struct solver *solver, struct formula_node node)
{
    struct formula *formula = solver->formula;
    if (formula->nodes.count == MOST_NODES ||
        (has_operands(node.operation) && (!node.left || !node.right)))
        return 0;
    VECTOR_PUSH(&formula->nodes, node);
    return formula->nodes.count;
}

static slot_id emit_with(struct solver *solver, enum operation operation, slot_id left,
                         uint64_t constant)
{
    slot_id right =
        add_node(solver, (struct formula_node){.operation = TERM_CONSTANT, .constant = constant});
    return add_node(solver, (struct formula_node){operation, left, right, false, 0});
}

static slot_id emit_load(struct solver *solver, slot_id address, struct plain_load load)
{
    slot_id value = emit_with(solver, TERM_LOADED, address, load.memory_bits);
    if (load.is_signed)
        value = emit_with(solver, TERM_SIGN_EXTEND, value, load.memory_bits);
    return emit_with(solver, TERM_AND, value, low_bits(UINT64_MAX, load.register_bits));
}

static slot_id emit_way(struct solver *solver, const struct term *way)
{
    if (way->operation == TERM_LOADED)
        return emit_load(solver, solver_emit(solver, way->left), solver->loads[way->constant].load);
    struct formula_node node = {.operation = way->operation, .constant = way->constant};
    if (has_operands(way->operation)) {
        node.left = solver_emit(solver, way->left);
        node.right = node.left ? solver_emit(solver, way->right) : 0;
    }
    return add_node(solver, node);
}

slot_id solver_emit(struct solver *solver, term_id term)
{
    if (!solver->slots[term] && solver_knows(solver, term))
        solver->slots[term] = emit_way(solver, &solver->ways[term]);
    return solver->slots[term];
}

static void begin(struct solver *solver, const struct trace *trace, struct formula *formula)
{
    solver->trace = trace;
    solver->formula = formula;
    memset(solver->ways, 0, trace->count * sizeof(solver->ways[0]));
    memset(solver->slots, 0, trace->count * sizeof(solver->slots[0]));
}

void solver_init(struct solver *solver, const struct trace *trace, struct formula *formula)
{
    begin(solver, trace, formula);
    solve_forward(solver);
}

static slot_id emit_sampled(struct solver *solver, unsigned number)
{
    return add_node(solver, (struct formula_node){.operation = TERM_SAMPLED, .constant = number});
}

static void check_equal(struct solver *solver, slot_id left, slot_id right)
{
    add_node(solver, (struct formula_node){
                         .operation = TERM_XOR, .left = left, .right = right, .is_check = true});
}

// `undone` marks the terms that an operand was learnt from: they agree by construction.
static void check_registers(struct solver *solver, const bool *undone)
{
    for (unsigned number = 0; number < solver->trace->general_count; number++) {
        term_id id = solver->trace->registers[number];
        const struct term *term = &solver->trace->terms[id];
        slot_id expected = 0;
        if (id && solver->ways[id].constant != number)
            expected = solver_emit(solver, id); // a copy of another register
        else if (!undone[id] && follows_from_operands(solver, term))
            expected = emit_way(solver, term);
        if (expected)
            check_equal(solver, expected, emit_sampled(solver, number));
    }
}

// The bits that a term can have set, given those of the terms before it.
static uint64_t possible_bits(const struct trace *trace, const struct term *term,
                              const uint64_t *possible)
{
    uint64_t left = possible[term->left], right = possible[term->right];
    bool by_constant = trace->terms[term->right].operation == TERM_CONSTANT;
    switch (term->operation) {
    case TERM_CONSTANT:
        return term->constant;
    case TERM_AND:
        return left & right;
    case TERM_OR:
    case TERM_XOR:
        return left | right;
    case TERM_SHIFT_LEFT:
        return by_constant ? left << (right & 63) : UINT64_MAX;
    case TERM_SHIFT_RIGHT:
        return by_constant ? left >> (right & 63) : UINT64_MAX;
    default:
        return UINT64_MAX;
    }
}

// Even a value that cannot be computed may be known to be narrow.
static void check_widths(struct solver *solver)
{
    const struct trace *trace = solver->trace;
    uint64_t possible[MOST_TERMS] = {UINT64_MAX};
    for (size_t id = 1; id < trace->count; id++)
        possible[id] = possible_bits(trace, &trace->terms[id], possible);
    for (unsigned number = 0; number < solver->trace->general_count; number++) {
        term_id id = trace->registers[number];
        const struct term *term = &trace->terms[id];
        if (follows_from_operands(solver, term))
            continue;
        if (term->operation == TERM_SIGN_EXTEND) {
            slot_id sampled = emit_sampled(solver, number);
            check_equal(solver, sampled,
                        add_node(solver, (struct formula_node){TERM_SIGN_EXTEND, sampled,
                                                               solver_emit(solver, term->right),
                                                               false, 0}));
        } else if (low_bits(~possible[id], trace->bits)) {
            slot_id mask = add_node(solver, (struct formula_node){.operation = TERM_CONSTANT,
                                                                  .constant = ~possible[id]});
            add_node(solver,
                     (struct formula_node){TERM_AND, emit_sampled(solver, number), mask, true, 0});
        }
    }
}

static void check_flags(struct solver *solver)
{
    slot_id expected = solver_emit(solver, solver->trace->result_flags);
    if (!expected)
        return;
    struct formula_node mask = {.operation = TERM_CONSTANT, .constant = RESULT_FLAGS};
    struct formula_node actual = {.operation = TERM_AND,
                                  .left = emit_sampled(solver, REGISTER_FLAGS)};
    actual.right = add_node(solver, mask);
    check_equal(solver, expected, add_node(solver, actual));
}

static void check_assertions(struct solver *solver)
{
    for (size_t i = 0; i < solver->trace->assertion_count; i++) {
        slot_id value = solver_emit(solver, solver->trace->assertions[i]);
        add_node(solver, (struct formula_node){TERM_OR, value, value, true, 0});
    }
}

void solver_init_backward(struct solver *solver, const struct trace *trace, struct formula *formula)
{
    begin(solver, trace, formula);
    for (unsigned number = 0; number < solver->trace->general_count; number++)
        if (trace->registers[number])
            solver->ways[trace->registers[number]] =
                (struct term){.operation = TERM_SAMPLED, .constant = number};

    bool undone[MOST_TERMS] = {false};
    for (bool progress = true; progress;) {
        solve_forward(solver);
        progress = false;
        for (size_t id = trace->count - 1; id > 0; id--)
            if (undo(solver, id))
                progress = undone[id] = true;
    }
    check_registers(solver, undone);
    check_flags(solver);
    check_assertions(solver);
    check_widths(solver);
}

void solver_learn_loads(struct solver *solver, const struct traced_load *loads, size_t count)
{
    solver->loads = loads;
    for (size_t i = 0; i < count; i++) {
        term_id value = loads[i].value, address = loads[i].address;
        if (value && !solver_knows(solver, value) && solver_knows(solver, address)) {
            solver->ways[value] = (struct term){TERM_LOADED, address, .constant = i};
            solve_forward(solver);
        }
    }
}

bool solver_check_load(struct solver *solver, slot_id value, slot_id address,
                       struct plain_load load)
{
    return add_node(
        solver, (struct formula_node){TERM_XOR, value, emit_load(solver, address, load), true, 0});
}
