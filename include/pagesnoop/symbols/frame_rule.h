// How to get from a function's registers, at one of its instructions, to those of its caller.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum rule_base {
    BASE_UNKNOWN,
    BASE_CFA, // the canonical frame address: the caller's stack pointer
    BASE_SP,
    BASE_FP,
    BASE_LINK,
    BASE_COUNT
};

// The base plus the offset. If it is stored, the word at that address plus the addend instead.
struct rule_value {
    uint8_t base; // enum rule_base
    bool is_stored;
    int32_t offset, addend;
};

enum rule_kind {
    RULE_NONE, // no table describes the instruction
    RULE_CALLED,
    RULE_SIGNAL, // the caller was interrupted, and made no call
    RULE_OUTERMOST,
    RULE_UNUSABLE, // it needs what is not sampled
    RULE_SWITCH,   // Go's runtime has left the stack of the callers
    RULE_CGO,      // it has done so to call C; the rule holds on the stack that it left
};

struct frame_rule {
    enum rule_kind kind;
    struct rule_value cfa, ip, fp;
};
