// The accesses whose stall shows only after a later instruction.
#include "source/x86/accessor.h"

#include "source/x86/registers.h"

// Those that take one cycle, so that they never stall by themselves.
static bool is_quick_sse_arithmetic(const struct instruction *instruction)
{
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_PADDB:
    case ZYDIS_MNEMONIC_PADDW:
    case ZYDIS_MNEMONIC_PADDD:
    case ZYDIS_MNEMONIC_PADDQ:
    case ZYDIS_MNEMONIC_PSUBB:
    case ZYDIS_MNEMONIC_PSUBW:
    case ZYDIS_MNEMONIC_PSUBD:
    case ZYDIS_MNEMONIC_PSUBQ:
    case ZYDIS_MNEMONIC_PAND:
    case ZYDIS_MNEMONIC_POR:
    case ZYDIS_MNEMONIC_PXOR:
        return true;
    default:
        return false;
    }
}

// SSE arithmetic cannot take an unaligned memory operand, so compilers split off a movdqu where
// any other instruction set has one instruction. The two count as that one.
static const struct instruction_summary *split_off_load(const struct listing *listing,
                                                        const struct basic_block *block,
                                                        const ZydisDecodedOperand *sources)
{
    for (size_t i = 1; i < min_u64(block->count, DECIDING_LENGTH); i++) {
        struct instruction load;
        if (block->instructions[i].op == OP_UNKNOWN ||
            !listing_decode(listing, block->instructions[i].offset, &load))
            continue;
        const ZydisDecodedOperand *loaded = &load.operands[0];
        bool feeds = load.info.mnemonic == ZYDIS_MNEMONIC_MOVDQU &&
                     loaded->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     (loaded->reg.value == sources[0].reg.value ||
                      loaded->reg.value == sources[1].reg.value);
        return feeds ? &block->instructions[i] : NULL;
    }
    return NULL;
}

bool x86_is_fence(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    const ZydisDecodedOperand *operands = instruction->operands;
    if (info->mnemonic != ZYDIS_MNEMONIC_ADD && info->mnemonic != ZYDIS_MNEMONIC_OR)
        return info->mnemonic == ZYDIS_MNEMONIC_MFENCE;
    return info->attributes & ZYDIS_ATTRIB_HAS_LOCK &&
           general_register(operands[0].mem.base) == X86_SP &&
           operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operands[1].imm.value.u;
}

static const struct instruction_summary *earlier_access(const struct basic_block *block)
{
    for (size_t i = 1; i < min_u64(block->count, DECIDING_LENGTH); i++)
        if (block->instructions[i].op != OP_UNKNOWN)
            return &block->instructions[i];
    return NULL;
}

const struct instruction_summary *x86_earlier_accessor(const struct listing *listing,
                                                       const struct basic_block *block)
{
    struct instruction last, before;
    const struct instruction_summary *earlier = earlier_access(block);
    if (!earlier || !listing_decode(listing, block->instructions[0].offset, &last))
        return NULL;
    // A fence waits for the store before it.
    if (x86_is_fence(&last))
        return earlier->op == OP_STORE ? earlier : NULL;
    if (is_quick_sse_arithmetic(&last))
        return split_off_load(listing, block, last.operands);
    // A fused pair retires as one, so the stall of its first half shows after the branch.
    const struct instruction_summary *first = &block->instructions[1];
    bool fused = first->op != OP_UNKNOWN && instruction_condition(&last.info) != NO_CONDITION &&
                 listing_decode(listing, first->offset, &before) && instruction_fuses(&before);
    return fused ? first : NULL;
}
