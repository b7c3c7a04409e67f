// Reduces A64 instructions to steps. DWARF numbers the general registers as the decoder does.
#include "pagesnoop/source/arm64/instruction.h"
#include "pagesnoop/types/instruction_set.h"

#include <elf.h>

enum {
    ADRP_PAGE = 4096,
    WORD_BITS = 32,
};

// The operand as a multiple of one register plus a constant, if it is one.
static bool find_sum(const struct arm64_operand *operand, uint64_t address, struct sum *sum)
{
    *sum = sum_of(NO_REGISTER, operand->constant);
    if (operand->reg == ARM64_ZERO) {
        sum->constant -= operand->is_inverted;
    } else if (operand->reg == ARM64_PC || operand->reg == ARM64_PC_PAGE) {
        sum->is_address = true;
        sum->constant = (int64_t)((uint64_t)sum->constant +
                                  (operand->reg == ARM64_PC ? address : address & -ADRP_PAGE));
    } else if (operand->reg == ARM64_UNKNOWN || operand->from || operand->is_inverted ||
               operand->shift >= WORD_BITS - 1) {
        return false;
    } else if (operand->shift || operand->width < WORD_BITS) {
        sum->index = operand->reg;
        sum->scale = 1 << operand->shift;
    } else {
        sum->base = operand->reg;
    }
    return true;
}

// Adds `term` times `factor` to a sum that has no index yet.
static bool add_term(struct sum *sum, struct sum term, int32_t factor)
{
    if (sum->index != NO_REGISTER)
        return false;
    sum->index = term.base != NO_REGISTER ? term.base : term.index;
    sum->scale = factor * (term.base != NO_REGISTER ? 1 : term.scale);
    sum->constant += factor * term.constant;
    return true;
}

static void add_calculation(const struct arm64_calculation *calculation, uint64_t address,
                            struct step *step)
{
    uint8_t to = calculation->destination;
    unsigned size = calculation->bits / 8;
    struct sum left, right, third;
    if (to >= ARM64_GENERAL_COUNT || !find_sum(&calculation->left, address, &left) ||
        !find_sum(&calculation->right, address, &right))
        return;
    bool is_plain = left.index == NO_REGISTER && right.index == NO_REGISTER;
    switch (calculation->operation) {
    case ARM64_MOVE:
        step_add(step, EFFECT_SUM, to, size, right);
        break;
    case ARM64_ADD:
    case ARM64_SUBTRACT:
        if (add_term(&left, right, calculation->operation == ARM64_ADD ? 1 : -1))
            step_add(step, EFFECT_SUM, to, size, left);
        break;
    case ARM64_AND:
        if (is_plain && right.base == NO_REGISTER)
            step_add(step, EFFECT_MASK, to, size, sum_of(left.base, right.constant));
        break;
    case ARM64_SELECT:
        if (is_plain && !right.constant)
            step_add(step, EFFECT_EITHER, to, size,
                     (struct sum){.base = left.base, .index = right.base});
        break;
    case ARM64_MULTIPLY_ADD:
        if (!is_plain || !find_sum(&calculation->third, address, &third))
            break;
        step_add(step, EFFECT_PRODUCT, SCRATCH_REGISTER, size,
                 (struct sum){.base = left.base, .index = right.base});
        if (add_term(&third, sum_of(SCRATCH_REGISTER, 0), 1))
            step_add(step, EFFECT_SUM, to, size, third);
        break;
    default:
        break;
    }
}

static uint8_t general_register(const struct arm64_data *data)
{
    bool is_general =
        (data->bank == 'w' || data->bank == 'x') && data->number < ARM64_GENERAL_COUNT;
    return is_general ? data->number : NO_REGISTER;
}

static void add_transfers(const struct arm64_access *access, struct sum address, struct step *step)
{
    // A pair's load into its own base comes last, so that the other still finds the base.
    bool is_reversed = general_register(&access->data[0]) == access->base;
    for (size_t i = 0; i < access->data_count; i++) {
        size_t which = is_reversed ? access->data_count - 1 - i : i;
        uint8_t reg = general_register(&access->data[which]);
        struct sum part = address;
        part.constant += (int64_t)(which * access->size);
        if (access->op == OP_STORE || reg != NO_REGISTER)
            step_add(step, access->op == OP_STORE ? EFFECT_STORE : EFFECT_LOAD, reg, access->size,
                     part);
    }
}

static void add_access(const struct arm64_access *access, uint64_t address, struct step *step)
{
    struct arm64_operand base = {.reg = access->base, .width = 64, .constant = access->offset};
    struct sum moved, index;
    if (access->vector_part || !find_sum(&base, address, &moved) ||
        (access->has_index &&
         !(find_sum(&access->index, address, &index) && add_term(&moved, index, 1)))) {
        step->access.kind = ACCESS_OPAQUE;
        return;
    }
    struct sum reached = access->indexing == ARM64_POST_INDEX ? sum_of(access->base, 0) : moved;
    unsigned size =
        access->may_skip ? 0 : access->size * (access->is_plain ? access->data_count : 1);
    step->access = (struct access){ACCESS_PLAIN, size, reached};
    if (access->is_plain && access->data_count < MOST_EFFECTS)
        add_transfers(access, reached, step);
    else if (access->op == OP_STORE)
        step_add(step, EFFECT_STORE, NO_REGISTER, size, reached);
    if (access->indexing != ARM64_OFFSET)
        step_add(step, EFFECT_SUM, access->base, POINTER_SIZE, moved);
}

static enum step_flow find_flow(const struct arm64_instruction *instruction)
{
    switch (instruction->flow) {
    case FLOW_BRANCH:
        return STEP_BRANCH;
    case FLOW_JUMP:
        return STEP_JUMP;
    case FLOW_CALL:
        return STEP_CALL;
    case FLOW_AWAY:
        return instruction->stops ? STEP_STOP : STEP_INDIRECT_JUMP;
    default:
        return instruction->is_nop ? STEP_PADDING : STEP_NEXT;
    }
}

static bool decode(const uint8_t *bytes, size_t size, uint64_t address, struct step *step)
{
    struct arm64_instruction instruction;
    step->length = ARM64_LENGTH;
    if (!arm64_decode_bytes(bytes, size, &instruction)) {
        // Unlike on x86, what follows is still in step.
        step->clobbered = ~(UINT32_C(1) << ARM64_SP);
        return size >= ARM64_LENGTH;
    }
    step->flow = find_flow(&instruction);
    step->target = instruction.has_target ? address + (uint64_t)instruction.reach : 0;
    if (instruction.access.op != OP_UNKNOWN)
        add_access(&instruction.access, address, step);
    else if (instruction.calculation.operation != ARM64_NO_OPERATION)
        add_calculation(&instruction.calculation, address, step);
    step->clobbered = instruction.written;
    for (size_t i = 0; i < step->effect_count; i++)
        if (step->effects[i].kind != EFFECT_STORE && step->effects[i].reg < GENERAL_REGISTERS)
            step->clobbered &= ~(UINT32_C(1) << step->effects[i].reg);
    return true;
}

const struct instruction_set instruction_set_arm64 = {
    .elf_machine = EM_AARCH64,
    .got_relocation = R_AARCH64_GLOB_DAT,
    .stack_pointer = ARM64_SP,
    .result = 0,
    .results = 1U << 0 | 1U << 1,
    .decode = decode,
};
