// What instructions do to the general registers. Only the arithmetic that compilers build
// addresses with is modelled; any other instruction makes what it writes opaque.
#include "source/x86/trace.h"

static term_id read_operand(struct trace *trace, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return trace_read(trace, operand->reg.value);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return trace_constant(trace, operand->imm.value.u);
    return trace_truncate(trace, trace_opaque(trace), operand->size);
}

static void write_operand(struct trace *trace, const ZydisDecodedOperand *operand, term_id value)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        trace_write(trace, operand->reg.value, value);
}

// Also serves cmp and test, whose first operand is not written.
static void run_arithmetic(struct trace *trace, const ZydisDecodedOperand *destination,
                           enum operation operation, term_id left, term_id right)
{
    term_id result = trace_combine(trace, operation, left, right);
    write_operand(trace, destination, result);
    trace->result_flags =
        trace_combine(trace, TERM_RESULT_FLAGS, result, trace_constant(trace, destination->size));
}

static void run_binary(struct trace *trace, const ZydisDecodedOperand *operands,
                       enum operation operation)
{
    bool same = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                operands[0].reg.value == operands[1].reg.value;
    term_id left = read_operand(trace, &operands[0]);
    term_id right = same ? left : read_operand(trace, &operands[1]);
    run_arithmetic(trace, &operands[0], operation, left, right);
}

// `sources` are the value and then the count.
static void run_shift(struct trace *trace, const ZydisDecodedOperand *destination,
                      const ZydisDecodedOperand *sources, enum operation operation)
{
    term_id value = read_operand(trace, &sources[0]);
    if (operation == TERM_SHIFT_SIGNED)
        value = trace_sign_extend(trace, value, destination->size);
    unsigned count_bits = destination->size == 64 ? 6 : 5;
    term_id count = sources[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                        ? trace_constant(trace, low_bits(sources[1].imm.value.u, count_bits))
                        : trace_truncate(trace, read_operand(trace, &sources[1]), count_bits);
    write_operand(trace, destination, trace_combine(trace, operation, value, count));
}

static bool run_calculation(struct trace *trace, const struct instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    size_t visible = instruction->info.operand_count_visible;
    ZydisMnemonic mnemonic = instruction->info.mnemonic;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        run_binary(trace, operands, TERM_ADD);
        return true;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
        run_binary(trace, operands, TERM_SUBTRACT);
        return true;
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_TEST:
        run_binary(trace, operands, TERM_AND);
        return true;
    case ZYDIS_MNEMONIC_OR:
        run_binary(trace, operands, TERM_OR);
        return true;
    case ZYDIS_MNEMONIC_XOR:
        run_binary(trace, operands, TERM_XOR);
        return true;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC: {
        term_id step = trace_constant(trace, mnemonic == ZYDIS_MNEMONIC_INC ? 1 : UINT64_MAX);
        run_arithmetic(trace, operands, TERM_ADD, read_operand(trace, operands), step);
        return true;
    }
    case ZYDIS_MNEMONIC_NEG: {
        term_id zero = trace_constant(trace, 0);
        run_arithmetic(trace, operands, TERM_SUBTRACT, zero, read_operand(trace, operands));
        return true;
    }
    case ZYDIS_MNEMONIC_NOT: {
        term_id ones = trace_constant(trace, UINT64_MAX);
        write_operand(trace, operands,
                      trace_combine(trace, TERM_XOR, read_operand(trace, operands), ones));
        return true;
    }
    case ZYDIS_MNEMONIC_IMUL: {
        if (visible < 2)
            return false;
        term_id left = read_operand(trace, &operands[visible - 2]);
        term_id right = read_operand(trace, &operands[visible - 1]);
        write_operand(trace, operands, trace_combine(trace, TERM_MULTIPLY, left, right));
        return true;
    }
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHLX:
        run_shift(trace, operands, operands + (mnemonic == ZYDIS_MNEMONIC_SHLX), TERM_SHIFT_LEFT);
        return true;
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SHRX:
        run_shift(trace, operands, operands + (mnemonic == ZYDIS_MNEMONIC_SHRX), TERM_SHIFT_RIGHT);
        return true;
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_SARX:
        run_shift(trace, operands, operands + (mnemonic == ZYDIS_MNEMONIC_SARX), TERM_SHIFT_SIGNED);
        return true;
    default:
        return false;
    }
}

static bool run_move(struct trace *trace, const struct instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        write_operand(trace, operands, read_operand(trace, &operands[1]));
        return true;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        write_operand(
            trace, operands,
            trace_sign_extend(trace, read_operand(trace, &operands[1]), operands[1].size));
        return true;
    case ZYDIS_MNEMONIC_CDQE:
        trace->registers[X86_AX] = trace_sign_extend(trace, trace->registers[X86_AX], 32);
        return true;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(trace, operands, trace_address(trace, instruction, &operands[1]));
        return true;
    default:
        return false;
    }
}

// How many low bits the result can have, for instructions of which nothing more is known; else 0.
static unsigned result_bits(const struct instruction *instruction)
{
    unsigned source_bits = instruction->operands[1].size;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_PMOVMSKB:
    case ZYDIS_MNEMONIC_VPMOVMSKB:
        return source_bits / 8;
    case ZYDIS_MNEMONIC_MOVMSKPS:
    case ZYDIS_MNEMONIC_VMOVMSKPS:
    case ZYDIS_MNEMONIC_MOVMSKPD:
    case ZYDIS_MNEMONIC_VMOVMSKPD:
        return 8;
    case ZYDIS_MNEMONIC_LZCNT:
    case ZYDIS_MNEMONIC_POPCNT:
        return 7;
    default:
        return instruction->info.meta.category == ZYDIS_CATEGORY_SETCC;
    }
}

static bool run_bounded(struct trace *trace, const struct instruction *instruction)
{
    unsigned bits = result_bits(instruction);
    if (bits)
        write_operand(trace, instruction->operands,
                      trace_truncate(trace, trace_opaque(trace), bits));
    return bits;
}

static void move_stack(struct trace *trace, enum operation operation, unsigned bits)
{
    trace->registers[X86_SP] =
        trace_combine(trace, operation, trace->registers[X86_SP], trace_constant(trace, bits / 8));
}

static bool run_stack(struct trace *trace, const struct instruction *instruction)
{
    unsigned bits = instruction->info.operand_width;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        move_stack(trace, TERM_SUBTRACT, bits);
        return true;
    case ZYDIS_MNEMONIC_POP:
        move_stack(trace, TERM_ADD, bits);
        write_operand(trace, instruction->operands, trace_opaque(trace));
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        trace->registers[X86_SP] = trace->registers[X86_BP];
        move_stack(trace, TERM_ADD, bits);
        trace->registers[X86_BP] = trace_opaque(trace);
        return true;
    default:
        return false;
    }
}

static void forget(struct trace *trace, int number)
{
    if (number >= 0)
        trace->registers[number] = trace_opaque(trace);
}

static void run_unmodelled(struct trace *trace, const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            forget(trace, general_register(operand->reg.value));
        // Zydis does not list the pointers of every string instruction as written.
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && instruction_is_string(instruction))
            forget(trace, general_register(operand->mem.base));
    }
}

// Code that relies on any other register after a call knows that the callee preserves it.
static void run_call(struct trace *trace)
{
    for (int number = X86_AX; number <= X86_R11; number++)
        if (number != X86_BX && number != X86_SP && number != X86_BP)
            forget(trace, number);
}

static void note_branch(struct trace *trace, const struct instruction *instruction,
                        size_t next_offset)
{
    int condition = instruction_condition(&instruction->info);
    if (condition == NO_CONDITION)
        return;
    bool taken = next_offset == instruction_target(&instruction->info, instruction->offset);
    bool passed = next_offset == instruction->offset + instruction->info.length;
    if (taken != passed)
        trace->conditions |= 1U << (condition ^ passed);
}

static bool changes_flags(const ZydisDecodedInstruction *info)
{
    const ZydisAccessedFlags *flags = info->cpu_flags;
    return instruction_flow(info) == FLOW_CALL ||
           (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined));
}

void x86_trace_run(struct trace *trace, const struct instruction *instruction, size_t next_offset)
{
    if (changes_flags(&instruction->info)) {
        trace->result_flags = 0;
        trace->conditions = 0;
    }
    note_branch(trace, instruction, next_offset);
    if (instruction_flow(&instruction->info) == FLOW_CALL)
        run_call(trace);
    else if (!run_move(trace, instruction) && !run_calculation(trace, instruction) &&
             !run_bounded(trace, instruction) && !run_stack(trace, instruction))
        run_unmodelled(trace, instruction);
}
