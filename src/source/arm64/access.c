// Loads and stores of general and floating-point registers.
#include "source/arm64/encoding.h"

enum {
    TAG_GRANULE = 16
};

static const char *const size_suffixes[] = {"b", "h", "", ""};

static char general_bank(unsigned scale)
{
    return scale == 3 ? 'x' : 'w';
}

static char float_bank(unsigned scale)
{
    return "bhsdq"[scale];
}

static void add_operand(struct arm64_instruction *out, char bank, unsigned number, bool is_written)
{
    bool is_general = bank == 'w' || bank == 'x';
    if (is_general && number == ARM64_SP)
        number = ARM64_ZERO;
    add_data(&out->access, bank, number);
    if (is_general && is_written)
        mark_written(out, number);
}

// One of the registers that a plain load or store moves.
static void add_moved(struct arm64_instruction *out, char bank, unsigned number, unsigned scale)
{
    out->access.is_plain = true;
    out->access.size = 1 << scale;
    add_operand(out, bank, number, out->access.op == OP_LOAD);
}

static void add_prefetch(uint32_t word, struct arm64_access *access)
{
    access->op = OP_LOAD;
    access->may_skip = true;
    add_data(access, '#', field(word, 4, 0));
}

static const char *ordering(bool acquires, bool releases)
{
    return acquires ? releases ? "al" : "a" : releases ? "l" : "";
}

// The size and opc fields of one register's loads and stores. `infix` follows "ld" or "st" in the
// name. Sets the log2 of the size.
static bool decode_single(uint32_t word, const char *infix, struct arm64_instruction *out,
                          unsigned *scale)
{
    static const char *const signed_suffixes[] = {"sb", "sh", "sw"};
    struct arm64_access *access = &out->access;
    unsigned kind = field(word, 23, 22);
    const char *suffix = "";
    char bank;
    *scale = field(word, 31, 30);
    if (bit(word, 26)) {
        *scale += kind >> 1 << 2;
        if (*scale > 4)
            return false;
        kind &= 1;
        bank = float_bank(*scale);
    } else if (kind < 2) {
        suffix = size_suffixes[*scale];
        bank = general_bank(*scale);
    } else {
        if (*scale + (kind & 1) > 2)
            return false;
        access->is_signed = true;
        suffix = signed_suffixes[*scale];
        bank = kind & 1 ? 'w' : 'x';
    }
    access->op = kind ? OP_LOAD : OP_STORE;
    set_name(access, kind ? "ld" : "st", infix, suffix, NULL);
    add_moved(out, bank, field(word, 4, 0), *scale);
    return true;
}

static bool decode_single_or_prefetch(uint32_t word, bool is_unscaled,
                                      struct arm64_instruction *out, unsigned *scale)
{
    if ((word & 0xc4c00000) != 0xc0800000)
        return decode_single(word, is_unscaled ? "ur" : "r", out, scale);
    *scale = 3;
    set_name(&out->access, is_unscaled ? "prfum" : "prfm", NULL, NULL, NULL);
    add_prefetch(word, &out->access);
    return true;
}

static bool decode_scaled_offset(uint32_t word, struct arm64_instruction *out)
{
    unsigned scale;
    bool valid = decode_single_or_prefetch(word, false, out, &scale);
    out->access.offset = field(word, 21, 10) << scale;
    return valid;
}

static bool decode_byte_offset(uint32_t word, struct arm64_instruction *out)
{
    unsigned scale;
    out->access.offset = signed_field(word, 20, 12);
    switch (field(word, 11, 10)) {
    case 0:
        return decode_single_or_prefetch(word, true, out, &scale);
    case 2:
        return !bit(word, 26) && decode_single(word, "tr", out, &scale);
    default:
        out->access.indexing = bit(word, 11) ? ARM64_PRE_INDEX : ARM64_POST_INDEX;
        return decode_single(word, "r", out, &scale);
    }
}

static bool decode_ordered_offset(uint32_t word, struct arm64_instruction *out)
{
    unsigned scale;
    out->access.offset = signed_field(word, 20, 12);
    return decode_single(word, field(word, 23, 22) ? "apur" : "lur", out, &scale);
}

static bool decode_register_offset(uint32_t word, struct arm64_instruction *out)
{
    unsigned scale;
    if (!bit(word, 14) || !decode_single_or_prefetch(word, false, out, &scale))
        return false;
    out->access.has_index = true;
    out->access.shows_shift = bit(word, 12);
    out->access.index = extended_operand(word, bit(word, 12) ? scale : 0);
    return true;
}

static bool decode_authenticated(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_access *access = &out->access;
    access->op = OP_LOAD;
    access->is_authenticated = true;
    access->offset = 8 * (int64_t)sign_extend(bit(word, 22) << 9 | field(word, 20, 12), 10);
    access->indexing = bit(word, 11) ? ARM64_PRE_INDEX : ARM64_OFFSET;
    set_name(access, bit(word, 23) ? "ldrab" : "ldraa", NULL, NULL, NULL);
    add_moved(out, 'x', field(word, 4, 0), 3);
    return true;
}

static bool decode_literal(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_access *access = &out->access;
    unsigned kind = field(word, 31, 30);
    access->op = OP_LOAD;
    access->base = ARM64_PC;
    access->offset = signed_field(word, 23, 5) * ARM64_LENGTH;
    access->is_signed = kind == 2 && !bit(word, 26);
    set_name(access, kind == 3 ? "prfm" : "ldr", access->is_signed ? "sw" : "", NULL, NULL);
    if (kind == 3)
        add_prefetch(word, access);
    else if (bit(word, 26))
        add_moved(out, float_bank(2 + kind), field(word, 4, 0), 2 + kind);
    else
        add_moved(out, kind ? 'x' : 'w', field(word, 4, 0), kind == 1 ? 3 : 2);
    return kind != 3 || !bit(word, 26);
}

static bool decode_pair(uint32_t word, struct arm64_instruction *out)
{
    static const enum arm64_indexing indexings[] = {ARM64_OFFSET, ARM64_POST_INDEX, ARM64_OFFSET,
                                                    ARM64_PRE_INDEX};
    struct arm64_access *access = &out->access;
    unsigned kind = field(word, 31, 30), mode = field(word, 24, 23);
    bool loads = bit(word, 22), is_float = bit(word, 26), is_special = !is_float && kind == 1;
    if (kind == 3 || (is_special && !mode))
        return false;
    bool sets_tag = is_special && !loads;
    unsigned scale = is_float ? 2 + kind : kind == 2 || sets_tag ? 3 : 2;
    access->op = loads ? OP_LOAD : OP_STORE;
    access->is_signed = is_special && loads;
    access->indexing = indexings[mode];
    access->offset = signed_field(word, 21, 15) * (sets_tag ? TAG_GRANULE : 1 << scale);
    set_name(access, loads ? "ld" : "st",
             sets_tag ? "g"
             : mode   ? ""
                      : "n",
             "p", access->is_signed ? "sw" : "");
    char bank = is_float ? float_bank(scale) : kind ? 'x' : 'w';
    add_moved(out, bank, field(word, 4, 0), scale);
    add_moved(out, bank, field(word, 14, 10), scale);
    return true;
}

static bool decode_exclusive(uint32_t word, struct arm64_instruction *out)
{
    struct arm64_access *access = &out->access;
    unsigned scale = field(word, 31, 30);
    bool loads = bit(word, 22), is_pair = bit(word, 21);
    access->op = loads ? OP_LOAD : OP_STORE;
    set_name(access, loads ? "ld" : "st", ordering(loads && bit(word, 15), !loads && bit(word, 15)),
             is_pair ? "xp" : "xr", size_suffixes[scale]);
    if (!loads)
        add_operand(out, 'w', field(word, 20, 16), true);
    add_moved(out, general_bank(scale), field(word, 4, 0), scale);
    if (is_pair)
        add_moved(out, general_bank(scale), field(word, 14, 10), scale);
    access->is_plain = loads;
    return true;
}

static bool decode_ordered(uint32_t word, struct arm64_instruction *out)
{
    unsigned scale = field(word, 31, 30);
    bool loads = bit(word, 22);
    out->access.op = loads ? OP_LOAD : OP_STORE;
    set_name(&out->access, loads ? "ld" : "st", bit(word, 15) ? "" : "l", loads ? "ar" : "lr",
             size_suffixes[scale]);
    add_moved(out, general_bank(scale), field(word, 4, 0), scale);
    return true;
}

static bool decode_compare_and_swap(uint32_t word, struct arm64_instruction *out)
{
    bool is_pair = !bit(word, 23);
    unsigned scale = field(word, 31, 30) + 2 * is_pair;
    unsigned expected = field(word, 20, 16), stored = field(word, 4, 0);
    if (field(word, 14, 10) != 31 || (is_pair && (expected | stored) & 1))
        return false;
    out->access.op = OP_STORE;
    out->access.size = 1 << scale;
    set_name(&out->access, is_pair ? "casp" : "cas", ordering(bit(word, 22), bit(word, 15)),
             size_suffixes[scale], NULL);
    for (unsigned i = 0; i <= is_pair; i++)
        add_operand(out, general_bank(scale), expected + i, true);
    for (unsigned i = 0; i <= is_pair; i++)
        add_operand(out, general_bank(scale), stored + i, false);
    return true;
}

static bool decode_processor_consistent(uint32_t word, struct arm64_instruction *out)
{
    unsigned scale = field(word, 31, 30);
    out->access.op = OP_LOAD;
    set_name(&out->access, "ldapr", size_suffixes[scale], NULL, NULL);
    add_moved(out, general_bank(scale), field(word, 4, 0), scale);
    return true;
}

static bool decode_atomic(uint32_t word, struct arm64_instruction *out)
{
    static const char *const names[] = {"add",  "clr",  "eor",  "set", "smax",
                                        "smin", "umax", "umin", "swp"};
    unsigned scale = field(word, 31, 30), kind = field(word, 15, 12);
    if (kind >= ARRAY_SIZE(names))
        return false;
    bool swaps = bit(word, 15), acquires = bit(word, 23);
    bool only_stores = !swaps && !acquires && register_or_zero(word, 0) == ARM64_ZERO;
    out->access.op = OP_STORE;
    out->access.size = 1 << scale;
    set_name(&out->access,
             swaps         ? ""
             : only_stores ? "st"
                           : "ld",
             names[kind], ordering(acquires, bit(word, 22)), size_suffixes[scale]);
    add_operand(out, general_bank(scale), field(word, 20, 16), false);
    if (!only_stores)
        add_operand(out, general_bank(scale), field(word, 4, 0), true);
    return true;
}

// Memory tagging, which glibc's allocator can use.
static bool decode_tags(uint32_t word, struct arm64_instruction *out)
{
    static const char *const granule_names[] = {"stg", "stzg", "st2g", "stz2g"};
    static const char *const other_names[] = {"stzgm", "ldg", "stgm", "ldgm"};
    struct arm64_access *access = &out->access;
    unsigned kind = field(word, 23, 22), mode = field(word, 11, 10);
    access->op = !mode && kind & 1 ? OP_LOAD : OP_STORE;
    access->offset = signed_field(word, 20, 12) * TAG_GRANULE;
    set_name(access, (mode ? granule_names : other_names)[kind], NULL, NULL, NULL);
    if (!mode) {
        add_operand(out, 'x', field(word, 4, 0), access->op == OP_LOAD);
        return kind == 1 || !access->offset;
    }
    access->indexing = mode == 1 ? ARM64_POST_INDEX : mode == 3 ? ARM64_PRE_INDEX : ARM64_OFFSET;
    add_data(access, 'x', register_or_sp(word, 0));
    return true;
}

// cpy and set keep their progress in a form that each core chooses.
static bool decode_bulk(uint32_t word, struct arm64_instruction *out)
{
    out->access.op = OP_STORE;
    out->access.base = ARM64_UNKNOWN;
    out->changes_flags = true;
    mark_written(out, register_or_zero(word, 0));
    mark_written(out, register_or_zero(word, 5));
    mark_written(out, register_or_zero(word, 16));
    return true;
}

static const struct encoding encodings[] = {
    {0x3b000000, 0x39000000, decode_scaled_offset},
    {0x3a000000, 0x28000000, decode_pair},
    {0x3b200000, 0x38000000, decode_byte_offset},
    {0x3b200c00, 0x38200800, decode_register_offset},
    {0x3b000000, 0x18000000, decode_literal},
    {0x3ffffc00, 0x38bfc000, decode_processor_consistent},
    {0x3f200c00, 0x38200000, decode_atomic},
    {0xff200400, 0xf8200400, decode_authenticated},
    {0x3f200c00, 0x19000000, decode_ordered_offset},
    {0xfb200c00, 0x19000400, decode_bulk},
    {0xff200000, 0xd9200000, decode_tags},
    {0xbfa00000, 0x08200000, decode_compare_and_swap}, // of a pair
    {0x3fa00000, 0x08a00000, decode_compare_and_swap},
    {0x3fa00000, 0x08800000, decode_ordered},
    {0x3f800000, 0x08000000, decode_exclusive},
    {0xbf200000, 0x0c000000, decode_simd_structures},
    {0xbf000000, 0x0d000000, decode_simd_lanes},
};

bool decode_access(uint32_t word, struct arm64_instruction *out)
{
    out->access.base = register_or_sp(word, 5);
    bool valid = decode_by_table(encodings, ARRAY_SIZE(encodings), word, out);
    if (out->access.indexing != ARM64_OFFSET)
        mark_written(out, out->access.base);
    return valid;
}
