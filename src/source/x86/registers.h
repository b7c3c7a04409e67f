// x86's part of struct registers.
#pragma once

#include "pagesnoop/source/recovery/registers.h"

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
