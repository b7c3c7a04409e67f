#include "pagesnoop/source/recovery/isa.h"

#include "source/arm64/semantics.h"

static bool decode_at(const struct listing *listing, size_t offset,
                      struct arm64_instruction *instruction)
{
    return offset < listing->size &&
           arm64_decode_bytes(listing->bytes + offset, listing->size - offset, instruction);
}

static size_t target_of(const struct arm64_instruction *instruction, size_t offset)
{
    return instruction->has_target ? offset + (size_t)instruction->reach : SIZE_MAX;
}

static void sweep_around(struct listing *listing, size_t known, bool from_start)
{
    listing->isa = &isa_arm64;
    if (from_start)
        listing_add_entry(listing, 0);
    struct arm64_instruction instruction;
    for (size_t offset = known % ARM64_LENGTH; offset < listing->size; offset += ARM64_LENGTH)
        if (decode_at(listing, offset, &instruction))
            listing_add_instruction(listing, offset, ARM64_LENGTH, instruction.flow,
                                    target_of(&instruction, offset));
}

static void sweep(struct listing *listing)
{
    listing->is_function = true;
    sweep_around(listing, 0, true);
}

static struct plain_load plain_load_of(const struct arm64_access *access)
{
    const struct arm64_data *data = &access->data[0];
    if (!access->is_plain || access->op != OP_LOAD || access->data_count != 1 ||
        (data->bank != 'w' && data->bank != 'x') || data->number == ARM64_ZERO)
        return (struct plain_load){0};
    return (struct plain_load){.number = data->number,
                               .memory_bits = 8 * access->size,
                               .register_bits = data->bank == 'w' ? 32 : 64,
                               .is_signed = access->is_signed,
                               .displacement = access->offset};
}

static bool summarize(const struct listing *listing, size_t offset,
                      struct instruction_summary *summary)
{
    struct arm64_instruction instruction;
    if (!listing_has_instruction(listing, offset) || !decode_at(listing, offset, &instruction))
        return false;
    const struct arm64_access *access = &instruction.access;
    *summary = (struct instruction_summary){
        .offset = offset,
        .target = target_of(&instruction, offset),
        .length = ARM64_LENGTH,
        .flow = instruction.flow,
        .is_padding = instruction.is_nop,
        .is_nop = instruction.is_nop,
        .is_landing_mark = instruction.is_landing_mark,
        .op = access->op,
        // A predicate mostly switches off a vector's end, so only its start must be mapped.
        .span = access->may_skip,
        .is_on_stack = access->base == ARM64_SP,
        .is_gather = access->base == ARM64_UNKNOWN || access->index.reg == ARM64_UNKNOWN,
        .load = plain_load_of(access),
    };
    return true;
}

static struct traced_access trace_access(struct trace *trace, const struct listing *listing,
                                         size_t offset)
{
    struct arm64_instruction instruction;
    struct traced_access access = {0};
    if (decode_at(listing, offset, &instruction))
        access.address = arm64_trace_address(trace, &instruction.access, offset);
    return access;
}

static void trace_run(struct trace *trace, const struct listing *listing, size_t offset,
                      size_t next_offset, struct traced_access *access)
{
    struct arm64_instruction instruction;
    if (access)
        *access = trace_access(trace, listing, offset);
    if (decode_at(listing, offset, &instruction))
        arm64_trace_run(trace, &instruction, offset, next_offset);
}

const struct isa isa_arm64 = {
    .general_count = ARM64_GENERAL_COUNT,
    // The top byte is the program's, for tags.
    .address_mask = UINT64_MAX >> 8,
    .sweep = sweep,
    .sweep_around = sweep_around,
    .summarize = summarize,
    .trace_access = trace_access,
    .trace_run = trace_run,
};
