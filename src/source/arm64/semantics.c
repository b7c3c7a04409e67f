#include "source/arm64/semantics.h"

enum {
    ADRP_PAGE = 4096,
    // What Linux gives a program that does not ask for more. A signature lies above these.
    ADDRESS_BITS = 48,
};

// For the operations that 0 leaves alone.
static term_id unless_zero(struct trace *trace, enum operation operation, term_id value,
                           uint64_t amount)
{
    return amount ? trace_with_constant(trace, operation, value, amount) : value;
}

static term_id read_register(struct trace *trace, unsigned reg, size_t offset)
{
    if (reg < ARM64_GENERAL_COUNT)
        return trace->registers[reg];
    if (reg == ARM64_ZERO)
        return trace_constant(trace, 0);
    if (reg == ARM64_UNKNOWN)
        return trace_opaque(trace);
    term_id pc = unless_zero(trace, TERM_ADD, trace_leaf(trace, TERM_SAMPLED, REGISTER_IP),
                             offset - trace->sampled_offset);
    return reg == ARM64_PC ? pc : trace_with_constant(trace, TERM_AND, pc, -(uint64_t)ADRP_PAGE);
}

static void write_register(struct trace *trace, unsigned reg, term_id value)
{
    if (reg < ARM64_GENERAL_COUNT)
        trace->registers[reg] = value;
}

static term_id extend(struct trace *trace, term_id value, unsigned bits, bool is_signed)
{
    return is_signed ? trace_sign_extend(trace, value, bits) : trace_truncate(trace, value, bits);
}

static term_id read_operand(struct trace *trace, const struct arm64_operand *operand, size_t offset)
{
    if (operand->reg == ARM64_ZERO)
        return trace_constant(trace, (uint64_t)operand->constant - operand->is_inverted);
    term_id value = read_register(trace, operand->reg, offset);
    value = unless_zero(trace, TERM_SHIFT_RIGHT, value, operand->from);
    value = extend(trace, value, operand->width, operand->is_signed);
    value = unless_zero(trace, TERM_SHIFT_LEFT, value, operand->shift);
    value = unless_zero(trace, TERM_XOR, value, operand->is_inverted ? UINT64_MAX : 0);
    return unless_zero(trace, TERM_ADD, value, (uint64_t)operand->constant);
}

static term_id read_base(struct trace *trace, const struct arm64_access *access, size_t offset)
{
    term_id base = read_register(trace, access->base, offset);
    return access->is_authenticated ? trace_truncate(trace, base, ADDRESS_BITS) : base;
}

static term_id indexed_base(struct trace *trace, const struct arm64_access *access, size_t offset)
{
    term_id sum = read_base(trace, access, offset);
    if (access->has_index)
        sum = trace_combine(trace, TERM_ADD, sum, read_operand(trace, &access->index, offset));
    if (!access->vector_part || !access->offset)
        return unless_zero(trace, TERM_ADD, sum, (uint64_t)access->offset);
    term_id unit =
        unless_zero(trace, TERM_SHIFT_RIGHT, trace_leaf(trace, TERM_SAMPLED, REGISTER_VECTOR_BYTES),
                    log2_u64(access->vector_part));
    return trace_combine(trace, TERM_ADD, sum,
                         trace_with_constant(trace, TERM_MULTIPLY, unit, (uint64_t)access->offset));
}

term_id arm64_trace_address(struct trace *trace, const struct arm64_access *access, size_t offset)
{
    return access->indexing == ARM64_POST_INDEX ? read_base(trace, access, offset)
                                                : indexed_base(trace, access, offset);
}

static term_id is_zero(struct trace *trace, term_id value)
{
    return trace_with_constant(trace, TERM_BELOW, value, 1);
}

static term_id negate(struct trace *trace, term_id truth)
{
    return trace_with_constant(trace, TERM_XOR, truth, 1);
}

// 1 if the flags meet the condition, and else 0.
static term_id condition_term(struct trace *trace, unsigned condition)
{
    enum {
        EQ = 0,
        CS = 2,
        MI = 4,
        HI = 8,
        GE = 10,
        GT = 12
    };
    struct comparison compared = trace->comparison;
    if (condition >= ARM64_ALWAYS)
        return trace_constant(trace, 1);
    if (!compared.result)
        return 0;
    // Flipping the signs makes a signed comparison an unsigned one.
    uint64_t flip = condition >= GE ? UINT64_C(1) << (compared.bits - 1) : 0;
    term_id left = unless_zero(trace, TERM_XOR, compared.left, flip);
    term_id right = unless_zero(trace, TERM_XOR, compared.right, flip);
    term_id even = 0;
    switch (condition & ~1U) {
    case EQ:
        even = is_zero(trace, compared.result);
        break;
    case MI:
        even = trace_with_constant(trace, TERM_SHIFT_RIGHT, compared.result, compared.bits - 1);
        break;
    case CS:
    case GE:
        even = negate(trace, trace_combine(trace, TERM_BELOW, left, right));
        break;
    case HI:
    case GT:
        even = trace_combine(trace, TERM_BELOW, right, left);
        break;
    default:
        break;
    }
    return condition & 1 ? negate(trace, even) : even;
}

static term_id select_by(struct trace *trace, unsigned condition, term_id chosen, term_id other)
{
    term_id difference = trace_combine(trace, TERM_XOR, chosen, other);
    term_id change =
        trace_combine(trace, TERM_MULTIPLY, difference, condition_term(trace, condition));
    return trace_combine(trace, TERM_XOR, other, change) ?: trace_opaque(trace);
}

static term_id calculate(struct trace *trace, const struct arm64_instruction *instruction,
                         term_id left, term_id right, size_t offset)
{
    static const enum operation operations[] = {
        [ARM64_ADD] = TERM_ADD,
        [ARM64_SUBTRACT] = TERM_SUBTRACT,
        [ARM64_AND] = TERM_AND,
        [ARM64_OR] = TERM_OR,
        [ARM64_XOR] = TERM_XOR,
        [ARM64_SHIFT_LEFT] = TERM_SHIFT_LEFT,
        [ARM64_SHIFT_RIGHT] = TERM_SHIFT_RIGHT,
        [ARM64_SHIFT_SIGNED] = TERM_SHIFT_SIGNED,
        [ARM64_MULTIPLY_ADD] = TERM_ADD,
        [ARM64_MULTIPLY_SUBTRACT] = TERM_SUBTRACT,
    };
    const struct arm64_calculation *calculation = &instruction->calculation;
    switch (calculation->operation) {
    case ARM64_MOVE:
        return right;
    case ARM64_SELECT:
        return select_by(trace, instruction->condition, left, right);
    case ARM64_INSERT:
        left =
            trace_combine(trace, TERM_AND, left, read_operand(trace, &calculation->third, offset));
        return trace_combine(trace, TERM_OR, left, right);
    case ARM64_MULTIPLY_ADD:
    case ARM64_MULTIPLY_SUBTRACT:
        right = trace_combine(trace, TERM_MULTIPLY, left, right);
        left = read_operand(trace, &calculation->third, offset);
        break;
    default:
        break;
    }
    return trace_combine(trace, operations[calculation->operation], left, right);
}

static void run_calculation(struct trace *trace, const struct arm64_instruction *instruction,
                            size_t offset)
{
    const struct arm64_calculation *calculation = &instruction->calculation;
    unsigned bits = calculation->bits;
    term_id left = read_operand(trace, &calculation->left, offset);
    term_id right = read_operand(trace, &calculation->right, offset);
    term_id result =
        trace_truncate(trace, calculate(trace, instruction, left, right, offset), bits);
    write_register(trace, calculation->destination, result);
    if (!instruction->changes_flags)
        return;
    trace->comparison = (struct comparison){.result = result, .bits = bits};
    if (calculation->operation == ARM64_SUBTRACT) {
        trace->comparison.left = left;
        trace->comparison.right = trace_truncate(trace, right, bits);
    }
}

static void forget(struct trace *trace, uint32_t registers)
{
    for (; registers; registers &= registers - 1)
        trace->registers[__builtin_ctz(registers)] = trace_opaque(trace);
}

// How wide a loaded value is helps to tell which way a sample came.
static void run_access(struct trace *trace, const struct arm64_instruction *instruction,
                       size_t offset)
{
    const struct arm64_access *access = &instruction->access;
    // An authenticated base keeps a tag that the address here has lost.
    bool moves_base = access->indexing != ARM64_OFFSET && !access->is_authenticated;
    term_id moved = moves_base ? indexed_base(trace, access, offset) : 0;
    forget(trace, instruction->written);
    if (moves_base)
        write_register(trace, access->base, moved);
    for (size_t i = 0; access->is_plain && access->op == OP_LOAD && i < access->data_count; i++) {
        const struct arm64_data *data = &access->data[i];
        if (data->bank != 'w' && data->bank != 'x')
            continue;
        term_id value = extend(trace, trace_opaque(trace), 8 * access->size, access->is_signed);
        write_register(trace, data->number,
                       trace_truncate(trace, value, data->bank == 'w' ? 32 : 64));
    }
}

static void note_branch(struct trace *trace, const struct arm64_instruction *branch, size_t offset,
                        size_t next_offset)
{
    bool taken = next_offset == offset + (size_t)branch->reach;
    if (taken == (next_offset == offset + ARM64_LENGTH))
        return;
    bool tests_register = branch->tested.width;
    term_id truth = tests_register ? is_zero(trace, read_operand(trace, &branch->tested, offset))
                                   : condition_term(trace, branch->condition);
    bool holds = tests_register ? taken == branch->is_taken_if_zero : taken;
    trace_assert_zero(trace, holds ? negate(trace, truth) : truth);
}

void arm64_trace_run(struct trace *trace, const struct arm64_instruction *instruction,
                     size_t offset, size_t next_offset)
{
    if (instruction->changes_flags || instruction->flow == FLOW_CALL)
        trace->comparison = (struct comparison){0};
    if (instruction->flow == FLOW_BRANCH)
        note_branch(trace, instruction, offset, next_offset);
    else if (instruction->calculation.operation != ARM64_NO_OPERATION)
        run_calculation(trace, instruction, offset);
    else if (instruction->access.op != OP_UNKNOWN)
        run_access(trace, instruction, offset);
    else
        forget(trace, instruction->flow == FLOW_CALL ? ARM64_CALLER_SAVED : instruction->written);
}
