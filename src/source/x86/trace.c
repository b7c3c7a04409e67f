// Registers and addresses. What each instruction does to them is in semantics.c.
#include "source/x86/trace.h"

static bool is_high_byte(ZydisRegister name)
{
    return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
}

static unsigned register_bits(ZydisRegister name)
{
    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name);
}

term_id trace_read(struct trace *trace, ZydisRegister name)
{
    int number = general_register(name);
    if (number < 0)
        return trace_opaque(trace);
    term_id value = trace->registers[number];
    if (is_high_byte(name))
        value = trace_with_constant(trace, TERM_SHIFT_RIGHT, value, 8);
    return trace_truncate(trace, value, register_bits(name));
}

void trace_write(struct trace *trace, ZydisRegister name, term_id value)
{
    int number = general_register(name);
    if (number < 0)
        return;
    unsigned bits = register_bits(name);
    value = trace_truncate(trace, value, bits);
    // A 32-bit write clears the upper half, but a narrower one keeps the rest.
    if (bits < 32) {
        unsigned shift = is_high_byte(name) ? 8 : 0;
        term_id kept = trace_with_constant(trace, TERM_AND, trace->registers[number],
                                           ~(low_bits(UINT64_MAX, bits) << shift));
        value = trace_with_constant(trace, TERM_SHIFT_LEFT, value, shift);
        value = trace_combine(trace, TERM_OR, kept, value);
    }
    trace->registers[number] = value;
}

// Zydis names the stack pointer for all of these, whichever slot they touch.
static term_id stack_address(struct trace *trace, const struct instruction *instruction,
                             const ZydisDecodedOperand *operand)
{
    if (instruction->info.mnemonic == ZYDIS_MNEMONIC_LEAVE)
        return trace->registers[X86_BP];
    if (access_op(operand) == OP_LOAD)
        return trace->registers[X86_SP];
    return trace_with_constant(trace, TERM_SUBTRACT, trace->registers[X86_SP], operand->size / 8);
}

// What an instruction adds to the address that its operand spells out.
static term_id add_hidden_offset(struct trace *trace, const struct instruction *instruction,
                                 const ZydisDecodedOperand *operand, term_id address)
{
    const ZydisDecodedOperand *second = &instruction->operands[1];
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        if (second->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            term_id bit = trace_read(trace, second->reg.value);
            bit = trace_sign_extend(trace, bit, second->size);
            term_id byte = trace_with_constant(trace, TERM_SHIFT_SIGNED, bit, 3);
            return trace_combine(trace, TERM_ADD, address, byte);
        }
        return address;
    case ZYDIS_MNEMONIC_POP:
        if (general_register(operand->mem.base) == X86_SP)
            return trace_with_constant(trace, TERM_ADD, address, operand->size / 8);
        return address;
    case ZYDIS_MNEMONIC_XLAT:
        if (operand->mem.index == ZYDIS_REGISTER_NONE)
            return trace_combine(trace, TERM_ADD, address, trace_read(trace, ZYDIS_REGISTER_AL));
        return address;
    default:
        return address;
    }
}

term_id trace_address(struct trace *trace, const struct instruction *instruction,
                      const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
        memory->segment == ZYDIS_REGISTER_SS && !instruction_is_string(instruction) &&
        (general_register(memory->base) == X86_SP || general_register(memory->base) == X86_BP))
        return stack_address(trace, instruction, operand);

    uint64_t displacement = (uint64_t)memory->disp.value;
    term_id address = 0;
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP) {
        displacement += instruction->offset + instruction->info.length - trace->sampled_offset;
        address = trace_leaf(trace, TERM_SAMPLED, REGISTER_IP);
    } else if (memory->base != ZYDIS_REGISTER_NONE) {
        address = trace_read(trace, memory->base);
    } else {
        address = trace_constant(trace, displacement);
        displacement = 0;
    }
    if (memory->index != ZYDIS_REGISTER_NONE) {
        term_id index = trace_read(trace, memory->index);
        if (memory->scale > 1)
            index = trace_with_constant(trace, TERM_SHIFT_LEFT, index, log2_u64(memory->scale));
        address = trace_combine(trace, TERM_ADD, address, index);
    }
    if (displacement)
        address = trace_with_constant(trace, TERM_ADD, address, displacement);
    address = add_hidden_offset(trace, instruction, operand, address);
    return trace_truncate(trace, address, instruction->info.address_width);
}

term_id trace_last_element(struct trace *trace, const struct instruction *instruction,
                           const ZydisDecodedOperand *operand)
{
    // The pointer has moved on by one element: up, or down if the direction flag is set.
    term_id flags = trace_leaf(trace, TERM_SAMPLED, REGISTER_FLAGS);
    term_id down = trace_with_constant(trace, TERM_AND, flags, X86_DIRECTION);
    term_id twice = trace_with_constant(trace, TERM_SHIFT_RIGHT, down, log2_u64(X86_DIRECTION) - 1);
    term_id sign = trace_with_constant(trace, TERM_SUBTRACT, twice, 1);
    term_id step = trace_with_constant(trace, TERM_MULTIPLY, sign, operand->size / 8);
    return trace_combine(trace, TERM_ADD, trace_address(trace, instruction, operand), step);
}
