// The registers of one sample.
#pragma once

#include "pagesnoop/base/util.h"

// The general registers come first, in the order of their encoding.
enum {
    MOST_GENERAL_REGISTERS = 32,
    REGISTER_IP = MOST_GENERAL_REGISTERS,
    REGISTER_FLAGS,        // x86 only: the kernel does not sample arm64's
    REGISTER_VECTOR_BYTES, // the length of an SVE vector
    REGISTER_COUNT,
};

struct registers {
    uint64_t values[REGISTER_COUNT];
    unsigned bits; // 64, or 32 in a 32-bit program
};

static inline uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((UINT64_C(1) << bits) - 1) : value;
}

// `bits` is from 1 to 64.
static inline uint64_t sign_extend(uint64_t value, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return (low_bits(value, bits) ^ sign) - sign;
}
