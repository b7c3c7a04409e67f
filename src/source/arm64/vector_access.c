// Loads and stores of SIMD structures and of SVE vectors.
#include "source/arm64/encoding.h"

// By the log2 of the element's size.
static const char *const element_names[] = {"b", "h", "s", "d"};
static const char *const memory_names[] = {"b", "h", "w", "d"};
static const char *const digits[] = {"", "1", "2", "3", "4"};

static const char *simd_arrangement(uint32_t word)
{
    static const char *const names[] = {"8b", "16b", "4h", "8h", "2s", "4s", "1d", "2d"};
    return names[field(word, 11, 10) << 1 | bit(word, 30)];
}

// `size` is that of all that the instruction moves.
static bool finish_simd(uint32_t word, unsigned members, const char *suffix, unsigned size,
                        struct arm64_access *access)
{
    access->op = bit(word, 22) ? OP_LOAD : OP_STORE;
    set_name(access, bit(word, 22) ? "ld" : "st", digits[members], suffix, NULL);
    if (!bit(word, 23))
        return !field(word, 20, 16);
    access->indexing = ARM64_POST_INDEX;
    access->index = register_operand(register_or_zero(word, 16), 64);
    access->has_index = access->index.reg != ARM64_ZERO;
    access->offset = access->has_index ? 0 : size;
    return true;
}

bool decode_simd_structures(uint32_t word, struct arm64_instruction *out)
{
    static const struct {
        uint8_t members, registers;
    } kinds[16] = {[0] = {4, 4}, [2] = {1, 4}, [4] = {3, 3}, [6] = {1, 3},
                   [7] = {1, 1}, [8] = {2, 2}, [10] = {1, 2}};
    unsigned members = kinds[field(word, 15, 12)].members;
    unsigned registers = kinds[field(word, 15, 12)].registers;
    bool has_one_lane = field(word, 11, 10) == 3 && !bit(word, 30);
    if (!members || (members > 1 && has_one_lane))
        return false;
    add_list(&out->access, word, 'v', registers, simd_arrangement(word));
    return finish_simd(word, members, "", registers * (bit(word, 30) ? 16 : 8), &out->access);
}

bool decode_simd_lanes(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_access *access = &out->access;
    unsigned members = (bit(word, 13) << 1 | bit(word, 21)) + 1, scale = field(word, 15, 14);
    if (scale == 3) {
        add_list(access, word, 'v', members, simd_arrangement(word));
        return bit(word, 22) && !bit(word, 12) &&
               finish_simd(word, members, "r", members << field(word, 11, 10), access);
    }
    // The lane's position in bytes, whose lowest bit tells doublewords from words.
    unsigned position = bit(word, 30) << 3 | field(word, 12, 10);
    if (scale == 2 && position & 1) {
        scale = 3;
        position--;
    }
    add_list(access, word, 'v', members, element_names[scale]);
    access->has_lane = true;
    access->lane = position >> scale;
    return !low_bits(position, scale) && finish_simd(word, members, "", members << scale, access);
}

// The sizes of an SVE access's elements, as log2.
struct elements {
    unsigned in_memory, in_register;
    bool is_signed;
};

// An element in a register is never the smaller, so those codes stand for the signed loads.
static struct elements load_elements(unsigned high, unsigned low)
{
    return low >= high ? (struct elements){high, low, false}
                       : (struct elements){3 - high, 3 - low, true};
}

static struct elements whole_elements(uint32_t word)
{
    return (struct elements){field(word, 24, 23), field(word, 24, 23), false};
}

static void govern(uint32_t word, struct arm64_access *access)
{
    access->may_skip = access->has_predicate = true;
    access->predicate = field(word, 12, 10);
}

static void add_vectors(uint32_t word, const char *infix, struct elements elements, unsigned count,
                        struct arm64_access *access)
{
    set_name(access, access->op == OP_LOAD ? "ld" : "st", infix, elements.is_signed ? "s" : "",
             memory_names[elements.in_memory]);
    add_list(access, word, 'z', count, element_names[elements.in_register]);
    access->size = 1 << elements.in_memory;
    govern(word, access);
}

static bool index_by_register(uint32_t word, unsigned scale, struct arm64_access *access)
{
    access->has_index = true;
    access->index = register_operand(register_or_zero(word, 16), 64);
    access->index.shift = scale;
    access->shows_shift = scale;
    return access->index.reg != ARM64_ZERO;
}

static bool decode_contiguous(uint32_t word, const char *infix, struct elements elements,
                              unsigned count, bool has_constant, struct arm64_access *access)
{
    add_vectors(word, infix, elements, count, access);
    if (!has_constant)
        return index_by_register(word, elements.in_memory, access);
    access->offset = signed_field(word, 19, 16) * count;
    access->vector_part = 1 << (elements.in_register - elements.in_memory);
    return true;
}

static bool decode_load(uint32_t word, struct arm64_instruction *out)
{
    struct elements elements = load_elements(field(word, 24, 23), field(word, 22, 21));
    bool has_constant = bit(word, 15), first_faults = !has_constant && bit(word, 13);
    const char *infix = first_faults ? "ff1" : has_constant && bit(word, 20) ? "nf1" : "1";
    return decode_contiguous(word, infix, elements, 1, has_constant, &out->access) || first_faults;
}

static bool decode_store(uint32_t word, struct arm64_instruction *out)
{
    struct elements elements = {field(word, 24, 23), field(word, 22, 21), false};
    return elements.in_register >= elements.in_memory &&
           decode_contiguous(word, "1", elements, 1, bit(word, 15), &out->access);
}

static bool decode_structures(uint32_t word, struct arm64_instruction *out)
{
    unsigned count = field(word, 22, 21) + 1;
    return decode_contiguous(word, count > 1 ? digits[count] : "nt1", whole_elements(word), count,
                             field(word, 15, 13) == 7, &out->access);
}

static bool decode_repeated_block(uint32_t word, struct arm64_instruction *out)
{
    add_vectors(word, bit(word, 21) ? "1ro" : "1rq", whole_elements(word), 1, &out->access);
    if (!bit(word, 13))
        return index_by_register(word, field(word, 24, 23), &out->access);
    out->access.offset = signed_field(word, 19, 16) * (bit(word, 21) ? 32 : 16);
    return !bit(word, 20);
}

static bool decode_repeated_element(uint32_t word, struct arm64_instruction *out)
{
    struct elements elements = load_elements(field(word, 24, 23), field(word, 14, 13));
    add_vectors(word, "1r", elements, 1, &out->access);
    out->access.offset = field(word, 21, 16) << elements.in_memory;
    return true;
}

static bool decode_whole_register(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_access *access = &out->access;
    bool is_vector = bit(word, 14);
    set_name(access, access->op == OP_LOAD ? "ldr" : "str", NULL, NULL, NULL);
    add_data(access, is_vector ? 'z' : 'p', field(word, 4, 0));
    access->offset = signed_field(word, 21, 16) * 8 + field(word, 12, 10);
    access->vector_part = is_vector ? 1 : 8;
    return is_vector || !bit(word, 4);
}

static bool decode_prefetch(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_access *access = &out->access;
    bool has_constant = !bit(word, 15);
    unsigned scale = has_constant ? field(word, 14, 13) : field(word, 24, 23);
    set_name(access, "prf", memory_names[scale], NULL, NULL);
    // As prfm numbers its kinds.
    add_data(access, '#', bit(word, 3) << 4 | field(word, 2, 0));
    govern(word, access);
    if (!has_constant)
        return index_by_register(word, scale, access) && !bit(word, 4);
    access->offset = signed_field(word, 21, 16);
    access->vector_part = 1;
    return !bit(word, 4);
}

static bool decode_vector_index(uint32_t word, struct arm64_instruction *out)
{
    (void)word;
    out->access.index = register_operand(ARM64_UNKNOWN, 64);
    return out->access.has_index = out->access.may_skip = true;
}

static bool decode_vector_base(uint32_t word, struct arm64_instruction *out)
{
    (void)word;
    out->access.base = ARM64_UNKNOWN;
    return out->access.may_skip = true;
}

static const struct encoding encodings[] = {
    {0xfe00c000, 0xa4004000, decode_load},
    {0xfe00e000, 0xa400a000, decode_load},
    {0xfe00e000, 0xa400c000, decode_structures},
    {0xfe10e000, 0xa400e000, decode_structures},
    {0xfe40c000, 0xa4000000, decode_repeated_block},

    {0xffc0a000, 0xe5800000, decode_whole_register},
    {0xfe00e000, 0xe4004000, decode_store},
    {0xfe10e000, 0xe400e000, decode_store},
    {0xfe00e000, 0xe4006000, decode_structures},
    {0xfe10e000, 0xe410e000, decode_structures},
    {0xfe00a000, 0xe4008000, decode_vector_index},
    {0xfe40e000, 0xe400a000, decode_vector_index},
    {0xfe006000, 0xe4002000, decode_vector_base},

    {0xffc0a000, 0x85800000, decode_whole_register},
    {0xffc08000, 0x85c00000, decode_prefetch},
    {0xfe60e000, 0x8400c000, decode_prefetch},
    {0xfe408000, 0x84408000, decode_repeated_element},
    {0xbe008000, 0x84000000, decode_vector_index},
    {0xfe408000, 0xc4408000, decode_vector_index},
    {0xbe008000, 0x84008000, decode_vector_base},
};

bool decode_sve_access(uint32_t word, struct arm64_instruction *out)
{
    out->access.op = field(word, 30, 29) == 3 ? OP_STORE : OP_LOAD;
    out->access.base = register_or_sp(word, 5);
    return decode_by_table(encodings, ARRAY_SIZE(encodings), word, out);
}
