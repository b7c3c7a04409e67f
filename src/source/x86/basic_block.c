#include "pagesnoop/source/x86/basic_block.h"

#include "pagesnoop/source/x86/registers.h"

static bool is_landing_mark(const struct instruction *instruction)
{
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
           instruction->info.mnemonic == ZYDIS_MNEMONIC_ENDBR32;
}

void basic_block_collect(const struct listing *listing, size_t offset, size_t most,
                         struct basic_block *block)
{
    block->starts_at_entry = false;
    for (block->count = 0; block->count < most;) {
        struct instruction *instruction = &block->instructions[block->count];
        if (!listing_decode(listing, offset, instruction))
            return;
        // Padding and endbr64 mark likely targets of the jumps that a listing cannot see.
        if (block->count &&
            (instruction->info.mnemonic == ZYDIS_MNEMONIC_NOP || is_landing_mark(instruction))) {
            block->starts_at_entry = is_landing_mark(instruction);
            return;
        }
        block->count++;
        struct predecessors before;
        listing_predecessors(listing, offset, &before);
        block->starts_at_entry = before.called;
        if (before.count != 1 || before.called || before.incomplete)
            return;
        offset = before.offsets[0];
    }
}

// The first instruction after a call waits for the pipeline to refill. If it writes beside the
// return address, that is all it waits for.
static bool is_first_stack_store(const struct basic_block *block, const ZydisDecodedOperand *access)
{
    return block->count == 1 && block->starts_at_entry && access_op(access) == OP_STORE &&
           general_register(access->mem.base) == X86_SP;
}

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
static const struct instruction *split_off_load(const struct basic_block *block)
{
    const ZydisDecodedOperand *sources = block->instructions[0].operands;
    for (size_t i = 1; i < min_u64(block->count, DECIDING_LENGTH); i++) {
        const struct instruction *load = &block->instructions[i];
        if (!instruction_access(load))
            continue;
        const ZydisDecodedOperand *loaded = &load->operands[0];
        bool feeds = load->info.mnemonic == ZYDIS_MNEMONIC_MOVDQU &&
                     loaded->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     (loaded->reg.value == sources[0].reg.value ||
                      loaded->reg.value == sources[1].reg.value);
        return feeds ? load : NULL;
    }
    return NULL;
}

const struct instruction *basic_block_accessor(const struct basic_block *block)
{
    if (!block->count)
        return NULL;
    const struct instruction *last = &block->instructions[0];
    const ZydisDecodedOperand *access = instruction_access(last);
    if (access)
        return is_first_stack_store(block, access) ? NULL : last;
    if (is_quick_sse_arithmetic(last))
        return split_off_load(block);
    // A fused pair retires as one, so the stall of its first half shows after the branch.
    bool fused = block->count > 1 && instruction_condition(&last->info) != NO_CONDITION &&
                 instruction_fuses(last + 1);
    return fused && instruction_access(last + 1) ? last + 1 : NULL;
}
