// Sorts instructions into their groups, and decodes branches and system instructions.
#include "source/arm64/encoding.h"

#include <endian.h>

bool decode_by_table(const struct encoding *table, size_t count, uint32_t word,
                     struct arm64_instruction *out)
{
    for (size_t i = 0; i < count; i++)
        if ((word & table[i].mask) == table[i].value)
            return table[i].decode(word, out);
    return false;
}

static bool lead(struct arm64_instruction *out, enum flow flow, int64_t instructions)
{
    out->flow = flow;
    out->has_target = true;
    out->reach = instructions * ARM64_LENGTH;
    return true;
}

static bool decode_jump(uint32_t word, struct arm64_instruction *out)
{
    if (bit(word, 31))
        mark_written(out, ARM64_LINK);
    return lead(out, bit(word, 31) ? FLOW_CALL : FLOW_JUMP, signed_field(word, 25, 0));
}

static bool decode_flags_branch(uint32_t word, struct arm64_instruction *out)
{
    out->condition = field(word, 3, 0);
    return lead(out, out->condition < ARM64_ALWAYS ? FLOW_BRANCH : FLOW_JUMP,
                signed_field(word, 23, 5));
}

static bool decode_register_branch(uint32_t word, struct arm64_instruction *out)
{
    out->is_taken_if_zero = !bit(word, 24);
    out->tested = register_operand(register_or_zero(word, 0), bit(word, 31) ? 64 : 32);
    if (!bit(word, 25))
        return lead(out, FLOW_BRANCH, signed_field(word, 23, 5));
    out->tested.from = (bit(word, 31) ? 32 : 0) + field(word, 23, 19);
    out->tested.width = 1;
    return lead(out, FLOW_BRANCH, signed_field(word, 18, 5));
}

static bool decode_indirect(uint32_t word, struct arm64_instruction *out)
{
    unsigned kind = field(word, 23, 21);
    out->flow = kind == 1 ? FLOW_CALL : FLOW_AWAY;
    out->stops = kind > 1;
    if (out->flow == FLOW_CALL)
        mark_written(out, ARM64_LINK);
    return true;
}

static bool decode_exception(uint32_t word, struct arm64_instruction *out)
{
    bool is_system_call = (word & 0x00e0001f) == 1;
    out->flow = is_system_call ? FLOW_CALL : FLOW_AWAY;
    out->stops = !is_system_call;
    return true;
}

static bool decode_hint(uint32_t word, struct arm64_instruction *out)
{
    enum {
        XPACLRI = 7,
        PACIA1716 = 8,
        PACIAZ = 24,
        PACIASP = 25,
        PACIBSP = 27,
        BTI = 32,
        CHKFEAT = 40
    };
    unsigned hint = field(word, 11, 5);
    out->is_nop = !hint;
    out->is_landing_mark = hint == PACIASP || hint == PACIBSP || hint / 8 == BTI / 8;
    if (hint == XPACLRI || hint / 8 == PACIAZ / 8)
        mark_written(out, ARM64_LINK);
    else if (hint / 8 == PACIA1716 / 8)
        mark_written(out, 17);
    else if (hint == CHKFEAT)
        mark_written(out, 16);
    return true;
}

// It clears the whole block around its address, or sets the block's tags.
static bool decode_block_store(uint32_t word, struct arm64_instruction *out)
{
    static const char *const names[8] = {[1] = "zva", [3] = "gva", [4] = "gzva"};
    const char *name = names[field(word, 7, 5)];
    if (name) {
        out->access.op = OP_STORE;
        out->access.base = register_or_zero(word, 0);
        set_name(&out->access, "dc ", name, NULL, NULL);
    }
    return true;
}

static bool decode_system(uint32_t word, struct arm64_instruction *out)
{
    bool reads = bit(word, 21), is_barrier = (word & 0xfffff01f) == 0xd503301f;
    if (reads)
        mark_written(out, register_or_zero(word, 0));
    out->changes_flags = !is_barrier;
    return true;
}

// Of vector and floating-point arithmetic, only what reaches the general registers matters.
static bool decode_to_general(uint32_t word, struct arm64_instruction *out)
{
    mark_written(out, register_or_zero(word, 0));
    out->changes_flags = true;
    return true;
}

static bool decode_to_vectors(uint32_t word, struct arm64_instruction *out)
{
    (void)word;
    out->changes_flags = true;
    return true;
}

static bool decode_conversion(uint32_t word, struct arm64_instruction *out)
{
    unsigned kind = field(word, 18, 16);
    bool from_general = kind == 2 || kind == 3 || kind == 7;
    return from_general || decode_to_general(word, out);
}

static bool decode_stack_in_vectors(uint32_t word, struct arm64_instruction *out)
{
    mark_written(out, register_or_sp(word, 0));
    return true;
}

static const struct encoding encodings[] = {
    {0x0a000000, 0x08000000, decode_access},
    {0x1c000000, 0x10000000, decode_calculation}, // with a constant
    {0x0e000000, 0x0a000000, decode_calculation}, // on registers
    {0x7c000000, 0x14000000, decode_jump},
    {0xff000000, 0x54000000, decode_flags_branch},
    {0x7c000000, 0x34000000, decode_register_branch},
    {0xfe000000, 0xd6000000, decode_indirect},
    {0xff000000, 0xd4000000, decode_exception},
    {0xfffff01f, 0xd503201f, decode_hint},
    {0xffffff00, 0xd50b7400, decode_block_store},
    {0xffc00000, 0xd5000000, decode_system},

    {0x5f20fc00, 0x1e200000, decode_conversion}, // between floating point and integers
    {0x5f200000, 0x1e000000, decode_conversion}, // and fixed point
    {0xbfe0ec00, 0x0e002c00, decode_to_general}, // smov, umov
    {0x0e000000, 0x0e000000, decode_to_vectors},

    {0x9e000000, 0x84000000, decode_sve_access},
    {0xff20f000, 0x04205000, decode_stack_in_vectors}, // addvl, addpl, rdvl
    {0xff20e000, 0x0420e000, decode_to_general},       // counts of elements
    {0xff2ee000, 0x0520a000, decode_to_general},       // lasta, lastb, clasta, clastb
    {0xff20c000, 0x25208000, decode_to_general},       // counts of predicates
    {0x1e000000, 0x04000000, decode_to_vectors},
};

bool arm64_decode(uint32_t word, struct arm64_instruction *instruction)
{
    *instruction = (struct arm64_instruction){.access.index.reg = ARM64_ZERO};
    return decode_by_table(encodings, ARRAY_SIZE(encodings), word, instruction);
}

bool arm64_decode_bytes(const void *bytes, size_t size, struct arm64_instruction *instruction)
{
    uint32_t word;
    if (size < sizeof(word))
        return false;
    memcpy(&word, bytes, sizeof(word));
    return arm64_decode(le32toh(word), instruction);
}
