// Integer arithmetic. Only what compilers build addresses and branches with gets an operation; of
// the rest it is enough to know which register it writes.
#include "source/arm64/encoding.h"

static unsigned bits_of(uint32_t word)
{
    return bit(word, 31) ? 64 : 32;
}

static struct arm64_operand constant_operand(uint64_t value)
{
    return (struct arm64_operand){.reg = ARM64_ZERO, .width = 64, .constant = (int64_t)value};
}

static struct arm64_operand source_at(uint32_t word, unsigned low)
{
    return register_operand(register_or_zero(word, low), bits_of(word));
}

static bool is_zero(const struct arm64_operand *operand)
{
    return operand->reg == ARM64_ZERO && !operand->constant && !operand->is_inverted;
}

static bool calculate(uint32_t word, enum arm64_operation operation, struct arm64_operand left,
                      struct arm64_operand right, struct arm64_instruction *out)
{
    struct arm64_calculation *calculation = &out->calculation;
    bool is_move = operation == ARM64_OR && is_zero(&left);
    calculation->operation = is_move ? ARM64_MOVE : operation;
    calculation->bits = bits_of(word);
    calculation->left = left;
    calculation->right = right;
    return true;
}

static bool move(uint32_t word, struct arm64_operand value, struct arm64_instruction *out)
{
    return calculate(word, ARM64_MOVE, constant_operand(0), value, out);
}

// The forms that can write the stack pointer do so unless they set the flags.
static void allow_sp(uint32_t word, struct arm64_instruction *out)
{
    if (!out->changes_flags)
        out->calculation.destination = register_or_sp(word, 0);
}

static bool decode_pc_relative(uint32_t word, struct arm64_instruction *out)
{
    bool by_pages = bit(word, 31);
    struct arm64_operand value = register_operand(by_pages ? ARM64_PC_PAGE : ARM64_PC, 64);
    value.constant = (signed_field(word, 23, 5) * 4 + field(word, 30, 29)) * (by_pages ? 4096 : 1);
    move(word, value, out);
    out->calculation.bits = 64;
    return true;
}

static bool add_or_subtract(uint32_t word, struct arm64_operand left, struct arm64_operand right,
                            struct arm64_instruction *out)
{
    out->changes_flags = bit(word, 29);
    return calculate(word, bit(word, 30) ? ARM64_SUBTRACT : ARM64_ADD, left, right, out);
}

static bool add_to_sp(uint32_t word, struct arm64_operand right, struct arm64_instruction *out)
{
    add_or_subtract(word, register_operand(register_or_sp(word, 5), bits_of(word)), right, out);
    allow_sp(word, out);
    return true;
}

static bool decode_add_constant(uint32_t word, struct arm64_instruction *out)
{
    return add_to_sp(word, constant_operand(field(word, 21, 10) << 12 * bit(word, 22)), out);
}

static bool decode_add_extended(uint32_t word, struct arm64_instruction *out)
{
    return add_to_sp(word, extended_operand(word, field(word, 12, 10)), out);
}

static struct arm64_operand shifted_operand(uint32_t word)
{
    enum {
        LEFT,
        RIGHT,
        SIGNED,
        ROTATED
    };
    struct arm64_operand operand = source_at(word, 16);
    unsigned kind = field(word, 23, 22), amount = field(word, 15, 10) % operand.width;
    if (kind == LEFT) {
        operand.shift = amount;
    } else if (kind == ROTATED) {
        operand.reg = ARM64_UNKNOWN;
    } else {
        operand.from = amount;
        operand.width -= amount;
        operand.is_signed = kind == SIGNED;
    }
    return operand;
}

static bool decode_add_shifted(uint32_t word, struct arm64_instruction *out)
{
    return add_or_subtract(word, source_at(word, 5), shifted_operand(word), out);
}

static bool combine_bits(uint32_t word, struct arm64_operand right, struct arm64_instruction *out)
{
    static const enum arm64_operation operations[] = {ARM64_AND, ARM64_OR, ARM64_XOR, ARM64_AND};
    out->changes_flags = field(word, 30, 29) == 3;
    return calculate(word, operations[field(word, 30, 29)], source_at(word, 5), right, out);
}

static bool decode_logical_shifted(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_operand right = shifted_operand(word);
    right.is_inverted = bit(word, 21);
    return combine_bits(word, right, out);
}

// The constant is a run of ones, rotated within an element that is repeated.
static bool decode_logical_constant(uint32_t word, struct arm64_instruction *out)
{
    unsigned size = 1U << log2_u64(bit(word, 22) << 6 | field(~word, 15, 10));
    unsigned ones = field(word, 15, 10) % size + 1, rotation = field(word, 21, 16) % size;
    if (ones == size)
        return false;
    uint64_t value = low_bits(UINT64_MAX, ones);
    for (; size < 64; size *= 2)
        value |= value << size;
    value = value >> rotation | value << (-rotation & 63);
    combine_bits(word, constant_operand(low_bits(value, bits_of(word))), out);
    allow_sp(word, out);
    return true;
}

static bool insert(uint32_t word, struct arm64_operand value, unsigned width, unsigned shift,
                   struct arm64_instruction *out)
{
    out->calculation.third = constant_operand(~(low_bits(UINT64_MAX, width) << shift));
    return calculate(word, ARM64_INSERT, source_at(word, 0), value, out);
}

static bool decode_move_wide(uint32_t word, struct arm64_instruction *out)
{
    unsigned shift = 16 * field(word, 22, 21);
    uint64_t value = (uint64_t)field(word, 20, 5) << shift;
    if (field(word, 30, 29) == 3)
        return insert(word, constant_operand(value), 16, shift, out);
    return move(word, constant_operand(bit(word, 30) ? value : ~value), out);
}

// Shifts by a constant and extensions are forms of this.
static bool decode_bitfield(uint32_t word, struct arm64_instruction *out)
{
    unsigned bits = bits_of(word), rotation = field(word, 21, 16), top = field(word, 15, 10);
    if (rotation >= bits || top >= bits)
        return false;
    struct arm64_operand value = source_at(word, 5);
    value.is_signed = !field(word, 30, 29);
    value.from = top >= rotation ? rotation : 0;
    value.width = top + 1 - value.from;
    value.shift = top >= rotation ? 0 : bits - rotation;
    if (bit(word, 29))
        return insert(word, value, value.width, value.shift, out);
    // Bits that the shift pushes out need no mask.
    if (value.shift && value.shift + value.width == bits)
        value = (struct arm64_operand){.reg = value.reg, .width = bits, .shift = value.shift};
    return move(word, value, out);
}

static bool decode_variable_shift(uint32_t word, struct arm64_instruction *out)
{
    static const enum arm64_operation operations[] = {ARM64_SHIFT_LEFT, ARM64_SHIFT_RIGHT,
                                                      ARM64_SHIFT_SIGNED, ARM64_NO_OPERATION};
    enum arm64_operation operation = operations[field(word, 11, 10)];
    struct arm64_operand value = source_at(word, 5);
    value.is_signed = operation == ARM64_SHIFT_SIGNED;
    return calculate(word, operation, value,
                     register_operand(register_or_zero(word, 16), log2_u64(value.width)), out);
}

static bool decode_multiply(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_operand left = source_at(word, 5), right = source_at(word, 16);
    if (bit(word, 21)) {
        left.width = right.width = 32;
        left.is_signed = right.is_signed = !bit(word, 23);
    }
    out->calculation.third = source_at(word, 10);
    return calculate(word, bit(word, 15) ? ARM64_MULTIPLY_SUBTRACT : ARM64_MULTIPLY_ADD, left,
                     right, out);
}

static bool decode_select(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_operand other = source_at(word, 16);
    other.is_inverted = bit(word, 30);
    other.constant = bit(word, 10);
    out->condition = field(word, 15, 12);
    return calculate(word, ARM64_SELECT, source_at(word, 5), other, out);
}

static bool decode_flags_only(uint32_t word, struct arm64_instruction *out)
{
    (void)word;
    out->calculation.destination = ARM64_ZERO;
    out->changes_flags = true;
    return true;
}

static bool decode_tagging(uint32_t word, struct arm64_instruction *out)
{
    allow_sp(word, out);
    return true;
}

static bool decode_other(uint32_t word, struct arm64_instruction *out)
{
    // Here that bit is the S of adcs and its like.
    out->changes_flags = bit(word, 29);
    return true;
}

static const struct encoding encodings[] = {
    {0x1f000000, 0x10000000, decode_pc_relative},
    {0x1f800000, 0x11000000, decode_add_constant},
    {0x1f800000, 0x12000000, decode_logical_constant},
    {0x1f800000, 0x12800000, decode_move_wide},
    {0x1f800000, 0x13000000, decode_bitfield},
    {0x1f000000, 0x0a000000, decode_logical_shifted},
    {0x1f200000, 0x0b000000, decode_add_shifted},
    {0x1fe00000, 0x0b200000, decode_add_extended},
    {0x7fe0f000, 0x1ac02000, decode_variable_shift},
    {0x7fe00000, 0x1b000000, decode_multiply},
    {0xff600000, 0x9b200000, decode_multiply}, // of two words
    {0x3fe00800, 0x1a800000, decode_select},
    {0x3fe00000, 0x3a400000, decode_flags_only}, // ccmp, ccmn
    {0xbfc00000, 0x91800000, decode_tagging},    // addg, subg
    {0xffe0fc00, 0x9ac01000, decode_tagging},    // irg
    {0, 0, decode_other},
};

bool decode_calculation(uint32_t word, struct arm64_instruction *out)
{
    out->calculation.destination = register_or_zero(word, 0);
    bool valid = decode_by_table(encodings, ARRAY_SIZE(encodings), word, out);
    mark_written(out, out->calculation.destination);
    return valid;
}
