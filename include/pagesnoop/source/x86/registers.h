// The registers of one sample.
#pragma once

#include "pagesnoop/base/util.h"

// The general registers are in the order of their encoding; R8 to R15 follow X86_DI.
enum x86_register {
    X86_AX,
    X86_CX,
    X86_DX,
    X86_BX,
    X86_SP,
    X86_BP,
    X86_SI,
    X86_DI,
    X86_R8,
    X86_R11 = 11,
    X86_GENERAL_COUNT = 16,
    X86_IP = X86_GENERAL_COUNT,
    X86_FLAGS,
    X86_REGISTER_COUNT,
};

enum x86_flag {
    X86_CARRY = 1 << 0,
    X86_PARITY = 1 << 2,
    X86_ZERO = 1 << 6,
    X86_SIGN = 1 << 7,
    X86_DIRECTION = 1 << 10,
    X86_OVERFLOW = 1 << 11,
    X86_RESUME = 1 << 16, // the instruction at the IP has faulted and will run again
};

struct x86_registers {
    uint64_t values[X86_REGISTER_COUNT];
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
