// What the parts of the A64 decoder share.
#pragma once

#include "pagesnoop/source/arm64/instruction.h"
#include "pagesnoop/source/recovery/registers.h"

// One class of encodings. Its function returns false for those that are not allocated.
struct encoding {
    uint32_t mask, value;
    bool (*decode)(uint32_t word, struct arm64_instruction *out);
};

// By the first row that matches; false if none does.
bool decode_by_table(const struct encoding *table, size_t count, uint32_t word,
                     struct arm64_instruction *out);

bool decode_calculation(uint32_t word, struct arm64_instruction *out);
bool decode_access(uint32_t word, struct arm64_instruction *out);
bool decode_simd_structures(uint32_t word, struct arm64_instruction *out);
bool decode_simd_lanes(uint32_t word, struct arm64_instruction *out);
bool decode_sve_access(uint32_t word, struct arm64_instruction *out);

// Bits `high` down to `low`.
static inline unsigned field(uint32_t word, unsigned high, unsigned low)
{
    return low_bits(word >> low, high - low + 1);
}

static inline int64_t signed_field(uint32_t word, unsigned high, unsigned low)
{
    return (int64_t)sign_extend(word >> low, high - low + 1);
}

static inline bool bit(uint32_t word, unsigned position)
{
    return word >> position & 1;
}

// The register whose number starts at bit `low`, where 31 is the stack pointer or where it is zero.
static inline unsigned register_or_sp(uint32_t word, unsigned low)
{
    return field(word, low + 4, low);
}

static inline unsigned register_or_zero(uint32_t word, unsigned low)
{
    return register_or_sp(word, low) == ARM64_SP ? ARM64_ZERO : register_or_sp(word, low);
}

static inline struct arm64_operand register_operand(unsigned reg, unsigned width)
{
    return (struct arm64_operand){.reg = reg, .width = width};
}

// By the `option` field that sums and addresses have in common.
static inline struct arm64_operand extended_operand(uint32_t word, unsigned shift)
{
    return (struct arm64_operand){.reg = register_or_zero(word, 16),
                                  .width = 8 << field(word, 14, 13),
                                  .is_signed = bit(word, 15),
                                  .shift = shift};
}

static inline void mark_written(struct arm64_instruction *out, unsigned reg)
{
    if (reg < ARM64_GENERAL_COUNT)
        out->written |= UINT32_C(1) << reg;
}

static inline void set_name(struct arm64_access *access, const char *a, const char *b,
                            const char *c, const char *d)
{
    access->name[0] = a;
    access->name[1] = b;
    access->name[2] = c;
    access->name[3] = d;
}

static inline void add_data(struct arm64_access *access, char bank, unsigned number)
{
    access->data[access->data_count++] = (struct arm64_data){bank, number};
}

// Vector registers with consecutive numbers, from the one in the word's lowest bits.
static inline void add_list(struct arm64_access *access, uint32_t word, char bank, unsigned count,
                            const char *arrangement)
{
    for (unsigned i = 0; i < count; i++)
        add_data(access, bank, (field(word, 4, 0) + i) % 32);
    access->arrangement = arrangement;
}
