// Reduces x86-64 instructions to steps.
#include "pagesnoop/source/x86/instruction.h"
#include "pagesnoop/types/instruction_set.h"

#include <elf.h>

enum {
    RAX = 0,
    RDX = 1,
    RBP = 6,
    RSP = 7
};

struct decoding {
    struct instruction instruction;
    uint64_t next; // the address after it
    struct step *step;
};

static uint8_t dwarf_register(ZydisRegister name)
{
    static const uint8_t first_eight[] = {0, 2, 1, 3, 7, 6, 4, 5};
    int number = general_register(name);
    return number < 0 ? NO_REGISTER : number < 8 ? first_eight[number] : number;
}

// Writing a narrower register keeps the rest of the old value.
static uint8_t whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32
               ? dwarf_register(operand->reg.value)
               : NO_REGISTER;
}

static bool has_plain_address(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB &&
           operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS;
}

static struct sum address_of(const struct decoding *in, const ZydisDecodedOperand *operand)
{
    bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;
    return (struct sum){
        dwarf_register(operand->mem.base), dwarf_register(operand->mem.index), is_relative,
        operand->mem.scale,
        (int64_t)((uint64_t)operand->mem.disp.value + (is_relative ? in->next : 0))};
}

// The register that holds the operand, after loading it if need be.
static uint8_t fetch(struct decoding *in, const ZydisDecodedOperand *operand)
{
    if (!has_plain_address(operand))
        return whole_register(operand);
    step_add(in->step, EFFECT_LOAD, SCRATCH_REGISTER, operand->size / 8, address_of(in, operand));
    return SCRATCH_REGISTER;
}

// Gives the first operand a new value.
static void put(struct decoding *in, enum effect_kind kind, struct sum sum)
{
    const ZydisDecodedOperand *to = in->instruction.operands;
    if (has_plain_address(to)) {
        step_add(in->step, kind, SCRATCH_REGISTER, to->size / 8, sum);
        step_add(in->step, EFFECT_STORE, SCRATCH_REGISTER, to->size / 8, address_of(in, to));
    } else if (whole_register(to) != NO_REGISTER) {
        step_add(in->step, kind, whole_register(to), to->size / 8, sum);
    }
}

static void move(struct decoding *in)
{
    const ZydisDecodedOperand *to = in->instruction.operands, *from = to + 1;
    if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        put(in, EFFECT_SUM, sum_of(NO_REGISTER, from->imm.value.s));
    else if (has_plain_address(from) && whole_register(to) != NO_REGISTER)
        step_add(in->step, EFFECT_LOAD, whole_register(to), from->size / 8, address_of(in, from));
    else if (whole_register(from) != NO_REGISTER)
        put(in, EFFECT_SUM, sum_of(whole_register(from), 0));
}

static void add(struct decoding *in, int sign)
{
    const ZydisDecodedOperand *to = in->instruction.operands, *from = to + 1;
    struct sum sum = sum_of(fetch(in, to), 0);
    if (in->instruction.info.operand_count_visible == 1) {
        sum.constant = sign;
    } else if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        sum.constant = sign * from->imm.value.s;
    } else {
        sum.index = fetch(in, from);
        sum.scale = sign;
        if (sum.index == NO_REGISTER)
            return;
    }
    if (sum.base != NO_REGISTER)
        put(in, EFFECT_SUM, sum);
}

static void multiply(struct decoding *in, const ZydisDecodedOperand *from, int64_t factor)
{
    uint8_t reg = fetch(in, from);
    if (reg != NO_REGISTER)
        put(in, EFFECT_SUM,
            (struct sum){.base = NO_REGISTER, .index = reg, .scale = (int32_t)factor});
}

static void pop(struct decoding *in, uint8_t reg, uint8_t top)
{
    step_add(in->step, EFFECT_SUM, RSP, POINTER_SIZE, sum_of(top, POINTER_SIZE));
    if (reg != NO_REGISTER)
        step_add(in->step, EFFECT_LOAD, reg, POINTER_SIZE, sum_of(RSP, -POINTER_SIZE));
}

static void exchange(struct decoding *in, uint8_t one, uint8_t other)
{
    unsigned size = in->instruction.operands[0].size / 8;
    if (one == NO_REGISTER || other == NO_REGISTER)
        return;
    step_add(in->step, EFFECT_SUM, SCRATCH_REGISTER, size, sum_of(one, 0));
    step_add(in->step, EFFECT_SUM, one, size, sum_of(other, 0));
    step_add(in->step, EFFECT_SUM, other, size, sum_of(SCRATCH_REGISTER, 0));
}

static void find_effects(struct decoding *in)
{
    const ZydisDecodedInstruction *info = &in->instruction.info;
    const ZydisDecodedOperand *first = in->instruction.operands, *second = first + 1;
    bool by_constant = info->operand_count_visible > 1 &&
                       first[info->operand_count_visible - 1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    uint8_t reg = info->operand_count ? whole_register(first) : NO_REGISTER;
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
        move(in);
        break;
    case ZYDIS_MNEMONIC_CDQE:
        step_add(in->step, EFFECT_SUM, RAX, 4, sum_of(RAX, 0));
        break;
    case ZYDIS_MNEMONIC_LEA:
        put(in, EFFECT_SUM, address_of(in, second));
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
        add(in, 1);
        break;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
        add(in, -1);
        break;
    case ZYDIS_MNEMONIC_NEG:
        multiply(in, first, -1);
        break;
    case ZYDIS_MNEMONIC_SHL:
        if (by_constant && second->imm.value.u < 31)
            multiply(in, first, INT64_C(1) << second->imm.value.u);
        break;
    case ZYDIS_MNEMONIC_IMUL:
        if (by_constant)
            multiply(in, second, first[2].imm.value.s);
        break;
    case ZYDIS_MNEMONIC_AND:
        if (by_constant && reg != NO_REGISTER)
            put(in, EFFECT_MASK, sum_of(reg, second->imm.value.s));
        break;
    case ZYDIS_MNEMONIC_XOR:
        if (reg != NO_REGISTER && reg == whole_register(second))
            put(in, EFFECT_SUM, sum_of(NO_REGISTER, 0));
        break;
    case ZYDIS_MNEMONIC_XCHG:
        exchange(in, reg, whole_register(second));
        break;
    case ZYDIS_MNEMONIC_PUSH:
        step_add(in->step, EFFECT_STORE, reg, POINTER_SIZE, sum_of(RSP, -POINTER_SIZE));
        step_add(in->step, EFFECT_SUM, RSP, POINTER_SIZE, sum_of(RSP, -POINTER_SIZE));
        break;
    case ZYDIS_MNEMONIC_POP:
        pop(in, reg, RSP);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        pop(in, RBP, RBP);
        break;
    default:
        if (info->meta.category == ZYDIS_CATEGORY_CMOV) {
            uint8_t other = fetch(in, second);
            if (other != NO_REGISTER)
                put(in, EFFECT_EITHER, (struct sum){.base = reg, .index = other});
        }
    }
}

// What the instruction writes beyond its effects.
static void find_clobbers(struct decoding *in)
{
    struct step *step = in->step;
    uint64_t explained = step->flow == STEP_CALL ? 1U << RSP : 0;
    bool has_effects = step->effect_count;
    for (size_t i = 0; i < step->effect_count; i++)
        if (step->effects[i].kind != EFFECT_STORE)
            explained |= UINT64_C(1) << step->effects[i].reg;
    for (size_t i = 0; i < in->instruction.info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &in->instruction.operands[i];
        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            dwarf_register(operand->reg.value) != NO_REGISTER)
            step->clobbered |= (1U << dwarf_register(operand->reg.value)) & ~explained;
        else if (!i && !has_effects && has_plain_address(operand))
            step_add(step, EFFECT_STORE, NO_REGISTER, operand->size / 8, address_of(in, operand));
    }
    if (in->instruction.info.meta.category == ZYDIS_CATEGORY_SYSCALL)
        step->clobbered |= 1U << RAX;
}

static bool computes_with_floats(const ZydisDecodedInstruction *info,
                                 const ZydisDecodedOperand *operand)
{
    bool is_scalar =
        operand->element_count == 1 && (operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
                                        operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64);
    // Compilers move integers with any instruction that leaves the bits alone.
    return is_scalar && info->meta.category != ZYDIS_CATEGORY_DATAXFER &&
           info->meta.category != ZYDIS_CATEGORY_BROADCAST &&
           info->mnemonic != ZYDIS_MNEMONIC_INSERTPS &&
           info->mnemonic != ZYDIS_MNEMONIC_VINSERTPS && access_op(operand) == OP_LOAD;
}

static struct access find_access(const struct decoding *in)
{
    const struct instruction *instruction = &in->instruction;
    const ZydisDecodedOperand *operand = instruction_access(instruction);
    // Hardware also samples the load of an indirect call or jump.
    if (!operand && instruction_flow(&instruction->info) != FLOW_NEXT &&
        instruction->info.operand_count_visible &&
        instruction->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
        operand = instruction->operands;
    if (!operand)
        return (struct access){.kind = ACCESS_NONE};
    bool has_two = instruction_is_string(instruction) &&
                   instruction->operands[0].type == instruction->operands[1].type;
    if (!has_plain_address(operand) || has_two || instruction->info.address_width != 64)
        return (struct access){.kind = ACCESS_OPAQUE};
    struct access access = {computes_with_floats(&instruction->info, operand) ? ACCESS_FLOAT
                                                                              : ACCESS_PLAIN,
                            operand->size / 8, address_of(in, operand)};
    if (instruction_may_skip_access(instruction) || instruction_repeats(instruction))
        access.size = 0;
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && access.address.base == RSP &&
        access_op(operand) == OP_STORE)
        access.address.constant = -POINTER_SIZE;
    return access;
}

static enum step_flow find_flow(const struct instruction *instruction)
{
    switch (instruction_flow(&instruction->info)) {
    case FLOW_BRANCH:
        return STEP_BRANCH;
    case FLOW_JUMP:
        return STEP_JUMP;
    case FLOW_CALL:
        return instruction->info.mnemonic == ZYDIS_MNEMONIC_CALL ? STEP_CALL
               : instruction_is_padding(instruction)             ? STEP_PADDING
                                                                 : STEP_NEXT;
    case FLOW_AWAY:
        return instruction->info.mnemonic == ZYDIS_MNEMONIC_JMP ? STEP_INDIRECT_JUMP : STEP_STOP;
    default:
        return instruction->info.mnemonic == ZYDIS_MNEMONIC_NOP ? STEP_PADDING : STEP_NEXT;
    }
}

static bool decode(const uint8_t *bytes, size_t size, uint64_t address, struct step *step)
{
    ZydisDecoder decoder = decoder_for(64);
    struct decoding in = {.step = step};
    const ZydisDecodedInstruction *info = &in.instruction.info;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &in.instruction.info,
                                             in.instruction.operands)))
        return false;
    in.next = address + info->length;
    step->length = info->length;
    step->flow = find_flow(&in.instruction);
    if (info->raw.imm[0].is_relative)
        step->target = instruction_target(info, address);
    step->access = find_access(&in);
    find_effects(&in);
    find_clobbers(&in);
    return true;
}

const struct instruction_set instruction_set_x86 = {
    .elf_machine = EM_X86_64,
    .got_relocation = R_X86_64_GLOB_DAT,
    .stack_pointer = RSP,
    .result = RAX,
    .results = 1U << RAX | 1U << RDX,
    .decode = decode,
};
