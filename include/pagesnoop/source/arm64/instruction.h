// One A64 instruction: where it leads, which memory it touches, and what it does to the general
// registers. Debian's Capstone knows neither LSE nor SVE, so the encodings are spelt out here.
#pragma once

#include "pagesnoop/model/sample.h"
#include "pagesnoop/source/recovery/flow.h"

enum {
    ARM64_LENGTH = 4
};

// x0 to x30 have their own numbers.
enum arm64_register {
    ARM64_LINK = 30,
    ARM64_SP,
    ARM64_GENERAL_COUNT,
    ARM64_ZERO = ARM64_GENERAL_COUNT,
    ARM64_PC,
    ARM64_PC_PAGE, // the same without its low 12 bits
    ARM64_UNKNOWN, // a value from elsewhere, such as a vector
};

// Takes `width` bits of a register from bit `from` on, extends them, shifts them left, may invert
// them, and adds the constant.
struct arm64_operand {
    uint8_t reg;
    uint8_t from, width, shift;
    bool is_signed, is_inverted;
    int64_t constant;
};

enum arm64_operation {
    ARM64_NO_OPERATION,
    ARM64_MOVE, // of `right`
    ARM64_ADD,
    ARM64_SUBTRACT,
    ARM64_AND,
    ARM64_OR,
    ARM64_XOR,
    ARM64_SHIFT_LEFT,
    ARM64_SHIFT_RIGHT,
    ARM64_SHIFT_SIGNED,
    ARM64_MULTIPLY_ADD, // third + left * right
    ARM64_MULTIPLY_SUBTRACT,
    ARM64_INSERT, // (left & third) | right
    ARM64_SELECT, // `left` if the condition holds, else `right`
};

struct arm64_calculation {
    enum arm64_operation operation;
    uint8_t destination, bits;
    struct arm64_operand left, right, third;
};

enum arm64_indexing {
    ARM64_OFFSET,     // the address is base + index + offset
    ARM64_PRE_INDEX,  // the same, and it replaces the base
    ARM64_POST_INDEX, // the address is the base, which that sum then replaces
};

// A register that is loaded or stored.
struct arm64_data {
    char bank; // its letter in assembly, or '#' for the kind of a prefetch
    uint8_t number;
};

struct arm64_access {
    enum op op; // OP_UNKNOWN if it touches no data
    uint8_t base;
    struct arm64_operand index;
    int64_t offset;
    uint8_t vector_part; // unless 0, the offset counts SVE vectors divided by this
    enum arm64_indexing indexing;
    bool has_index;
    bool is_authenticated; // the base carries a signature
    bool may_skip;         // a prefetch or a predicated access
    bool is_plain;         // it only moves `size` bytes to or from each data register in turn
    bool is_signed;
    uint8_t size; // 0 if it does not say
    struct arm64_data data[4];
    uint8_t data_count;

    // Only for its text:
    const char *name[4];     // in parts; none where the address is not wholly known
    const char *arrangement; // of vectors in a list
    uint8_t lane, predicate;
    bool has_lane, has_predicate, shows_shift;
};

enum {
    ARM64_ALWAYS = 14 // a condition code
};

struct arm64_instruction {
    enum flow flow;
    bool has_target;
    bool stops;    // a return or a trap, among FLOW_AWAY
    int64_t reach; // from the instruction to its target
    // A branch is taken if the flags meet the condition, or else by some bits of a register.
    uint8_t condition;
    struct arm64_operand tested; // its width is 0 if there is none
    bool is_taken_if_zero;

    bool is_nop, is_landing_mark;
    bool changes_flags;
    uint32_t written; // a bit for each general register that it may change, callees apart
    struct arm64_calculation calculation;
    struct arm64_access access;
};

// False for data, and for a load, a store or a whole extension that is not known here.
bool arm64_decode(uint32_t word, struct arm64_instruction *instruction);
// The same from the start of some code.
bool arm64_decode_bytes(const void *bytes, size_t size, struct arm64_instruction *instruction);

// An access as GNU assembly, and any other instruction as its `.inst` directive. Free it.
char *arm64_text(uint32_t word);

// A bit for each register that a called function need not preserve.
#define ARM64_CALLER_SAVED (UINT32_C(0x7ffff) | UINT32_C(1) << ARM64_LINK)
