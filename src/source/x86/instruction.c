#include "pagesnoop/source/x86/instruction.h"

#include "source/x86/registers.h"

ZydisDecoder decoder_for(unsigned bits)
{
    ZydisDecoder decoder;
    if (bits == 64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
    return decoder;
}

enum flow instruction_flow(const ZydisDecodedInstruction *info)
{
    bool direct = info->raw.imm[0].is_relative;
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return direct ? FLOW_JUMP : FLOW_AWAY;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_AWAY;
    default:
        break;
    }
    switch (info->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return direct ? FLOW_BRANCH : FLOW_NEXT;
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_SYSCALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_SYSRET:
        return FLOW_AWAY;
    default:
        return FLOW_NEXT;
    }
}

size_t instruction_target(const ZydisDecodedInstruction *info, size_t offset)
{
    return offset + info->length + (size_t)info->raw.imm[0].value.s;
}

int instruction_condition(const ZydisDecodedInstruction *info)
{
    unsigned row = info->opcode & 0xf0;
    bool is_jcc = (info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && row == 0x70) ||
                  (info->opcode_map == ZYDIS_OPCODE_MAP_0F && row == 0x80);
    return is_jcc && instruction_flow(info) == FLOW_BRANCH ? info->opcode & 0x0f : NO_CONDITION;
}

bool condition_holds(unsigned condition, uint64_t flags)
{
    bool less = !(flags & X86_SIGN) != !(flags & X86_OVERFLOW);
    // Each odd code is the opposite of the even one before it.
    const bool even[] = {
        flags & X86_OVERFLOW,
        flags & X86_CARRY,
        flags & X86_ZERO,
        flags & (X86_CARRY | X86_ZERO),
        flags & X86_SIGN,
        flags & X86_PARITY,
        less,
        less || (flags & X86_ZERO),
    };
    return even[condition / 2] != (condition & 1);
}

static bool touches_memory(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM ||
            operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB);
}

const ZydisDecodedOperand *instruction_access(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    if (info->mnemonic == ZYDIS_MNEMONIC_NOP || instruction_flow(info) != FLOW_NEXT)
        return NULL;
    // Zydis lists named operands before hidden ones, and destinations before sources.
    for (size_t i = 0; i < info->operand_count; i++)
        if (touches_memory(&instruction->operands[i]))
            return &instruction->operands[i];
    return NULL;
}

const ZydisDecodedOperand *instruction_copy_source(const struct instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    bool copies = instruction_is_string(instruction) && touches_memory(&operands[0]) &&
                  access_op(&operands[0]) == OP_STORE && touches_memory(&operands[1]);
    return copies && operands[1].mem.segment == ZYDIS_REGISTER_DS ? &operands[1] : NULL;
}

enum op access_op(const ZydisDecodedOperand *access)
{
    return access->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? OP_STORE : OP_LOAD;
}

bool instruction_is_padding(const struct instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    ZydisMnemonic mnemonic = instruction->info.mnemonic;
    // 32-bit assemblers pad with `lea esi, [esi]`.
    return mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3 ||
           (mnemonic == ZYDIS_MNEMONIC_LEA && operands[0].reg.value == operands[1].mem.base &&
            !operands[1].mem.index && !operands[1].mem.disp.value);
}

bool instruction_is_string(const struct instruction *instruction)
{
    return instruction->info.meta.category == ZYDIS_CATEGORY_STRINGOP ||
           instruction->info.meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
}

bool instruction_repeats(const struct instruction *instruction)
{
    return instruction_is_string(instruction) &&
           (instruction->info.attributes &
            (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE));
}

bool instruction_may_skip_access(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_CLDEMOTE:
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        return true;
    default:
        return info->meta.category == ZYDIS_CATEGORY_PREFETCH ||
               info->meta.category == ZYDIS_CATEGORY_PREFETCHWT1 ||
               info->avx.mask.mode > ZYDIS_MASK_MODE_DISABLED;
    }
}

bool instruction_fuses(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_XOR:
        break;
    default:
        return false;
    }
    const ZydisDecodedOperand *access = instruction_access(instruction);
    return !access || (access_op(access) == OP_LOAD && access->mem.base != ZYDIS_REGISTER_RIP &&
                       !(info->raw.imm[0].size && info->raw.disp.size));
}

bool instruction_is_plain_load(const struct instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
        return operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[0].size >= 32 &&
               general_register(operands[0].reg.value) >= 0 && touches_memory(&operands[1]);
    default:
        return false;
    }
}

int general_register(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return -1;
    return (int)whole - ZYDIS_REGISTER_RAX;
}
