#include "pagesnoop/source/recovery/isa.h"

#include "source/x86/accessor.h"
#include "source/x86/listing.h"
#include "source/x86/trace.h"

static void summarize_access(const struct instruction *instruction,
                             const ZydisDecodedOperand *access, struct instruction_summary *summary)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    summary->op = access_op(access);
    if (instruction_may_skip_access(instruction))
        summary->span = max_u64(access->size / 8, 1);
    if (instruction_repeats(instruction))
        summary->count_bits = info->address_width;
    summary->is_on_stack = general_register(access->mem.base) == X86_SP;
    // 64-bit programs keep the thread pointer in fs.
    summary->is_thread_local = access->mem.segment == ZYDIS_REGISTER_FS && info->stack_width == 64;
    summary->is_gather = access->mem.type == ZYDIS_MEMOP_TYPE_VSIB;
    if (!summary->is_thread_local &&
        (access->mem.segment == ZYDIS_REGISTER_FS || access->mem.segment == ZYDIS_REGISTER_GS))
        summary->cause = CAUSE_SEGMENT;
    if (instruction_is_plain_load(instruction))
        summary->load = (struct plain_load){
            .number = general_register(instruction->operands[0].reg.value),
            .memory_bits = access->size,
            .register_bits = instruction->operands[0].size,
            .is_signed =
                info->mnemonic == ZYDIS_MNEMONIC_MOVSX || info->mnemonic == ZYDIS_MNEMONIC_MOVSXD,
            .displacement = access->mem.disp.value,
        };
}

static bool summarize(const struct listing *listing, size_t offset,
                      struct instruction_summary *summary)
{
    struct instruction instruction;
    if (!listing_decode(listing, offset, &instruction))
        return false;
    const ZydisDecodedInstruction *info = &instruction.info;
    *summary = (struct instruction_summary){
        .offset = offset,
        .target = instruction_target(info, offset),
        .length = info->length,
        .flow = instruction_flow(info),
        .is_padding = instruction_is_padding(&instruction),
        .is_nop = info->mnemonic == ZYDIS_MNEMONIC_NOP,
        .is_landing_mark =
            info->mnemonic == ZYDIS_MNEMONIC_ENDBR64 || info->mnemonic == ZYDIS_MNEMONIC_ENDBR32,
    };
    const ZydisDecodedOperand *access = instruction_access(&instruction);
    if (access && !x86_is_fence(&instruction))
        summarize_access(&instruction, access, summary);
    return true;
}

typedef term_id operand_address(struct trace *trace, const struct instruction *instruction,
                                const ZydisDecodedOperand *operand);

static struct traced_access locate(struct trace *trace, const struct instruction *instruction,
                                   operand_address *address_of)
{
    struct traced_access access = {
        .address = address_of(trace, instruction, instruction_access(instruction))};
    const ZydisDecodedOperand *copied = instruction_copy_source(instruction);
    if (copied)
        access.source = address_of(trace, instruction, copied);
    return access;
}

static struct traced_access trace_access(struct trace *trace, const struct listing *listing,
                                         size_t offset)
{
    struct instruction instruction;
    return listing_decode(listing, offset, &instruction)
               ? locate(trace, &instruction, trace_address)
               : (struct traced_access){0};
}

static void trace_run(struct trace *trace, const struct listing *listing, size_t offset,
                      size_t next_offset, struct traced_access *access)
{
    struct instruction instruction;
    if (!listing_decode(listing, offset, &instruction))
        return;
    if (access && !instruction_is_string(&instruction))
        *access = locate(trace, &instruction, trace_address);
    x86_trace_run(trace, &instruction, next_offset);
    if (access && instruction_is_string(&instruction))
        *access = locate(trace, &instruction, trace_last_element);
}

static bool has_begun(const struct registers *registers, unsigned count_bits)
{
    if (count_bits)
        return low_bits(registers->values[X86_CX], count_bits) != 0;
    return registers->values[REGISTER_FLAGS] & X86_RESUME;
}

const struct isa isa_x86 = {
    .general_count = X86_GENERAL_COUNT,
    .address_mask = UINT64_MAX,
    .sweep = listing_sweep,
    .sweep_around = listing_vote,
    .summarize = summarize,
    .earlier_accessor = x86_earlier_accessor,
    .trace_access = trace_access,
    .trace_run = trace_run,
    .condition_holds = condition_holds,
    .has_begun = has_begun,
};
