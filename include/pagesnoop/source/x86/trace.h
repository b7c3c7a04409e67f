// Runs instructions on symbols instead of numbers, to learn how an address relates to the
// registers that a sample holds. Memory is never consulted: every load yields an opaque value.
#pragma once

#include "pagesnoop/source/x86/instruction.h"
#include "pagesnoop/source/x86/registers.h"

enum operation {
    TERM_OPAQUE,
    TERM_CONSTANT,
    TERM_SAMPLED, // the sample's register of number `constant`
    TERM_ADD,     // from here on there are two operands
    TERM_SUBTRACT,
    TERM_MULTIPLY,
    TERM_AND,
    TERM_OR,
    TERM_XOR,
    TERM_SHIFT_LEFT,
    TERM_SHIFT_RIGHT,
    TERM_SHIFT_SIGNED,
    TERM_SIGN_EXTEND,  // from `right` bits
    TERM_RESULT_FLAGS, // X86_RESULT_FLAGS as a result of `right` bits sets them
};

enum {
    X86_RESULT_FLAGS = X86_ZERO | X86_SIGN | X86_PARITY,
    MOST_TERMS = 512,
};

// An index into a trace's terms. 0 is a value about which nothing can be learnt.
typedef uint16_t term_id;

// A value, at the width of the program's registers. Its operands have lower ids.
struct term {
    uint8_t operation;
    term_id left, right;
    uint64_t constant;
};

struct trace {
    unsigned bits;
    size_t sampled_offset; // where the sample's IP is in the listing
    term_id registers[X86_GENERAL_COUNT];
    term_id result_flags; // X86_RESULT_FLAGS as they are now
    uint16_t conditions;  // a bit for each condition code that the flags now meet
    size_t count;
    struct term terms[MOST_TERMS];
};

// Starts with nothing known, to run up to the sampled instruction.
void trace_init(struct trace *trace, unsigned bits, size_t sampled_offset);
// Starts with the sample's registers, to run on from the sampled instruction.
void trace_init_at_sample(struct trace *trace, unsigned bits, size_t sampled_offset);

term_id trace_leaf(struct trace *trace, enum operation operation, uint64_t constant);
term_id trace_combine(struct trace *trace, enum operation operation, term_id left, term_id right);
// Cuts a value to its low bits, and fills the rest with zeros or with its sign.
term_id trace_truncate(struct trace *trace, term_id value, unsigned bits);
term_id trace_sign_extend(struct trace *trace, term_id value, unsigned bits);

// Of general registers or parts of them. Any other register reads as opaque.
term_id trace_read(struct trace *trace, ZydisRegister name);
void trace_write(struct trace *trace, ZydisRegister name, term_id value);

// The address of a memory operand, less its segment's base, for an instruction that is about to
// run.
term_id trace_address(struct trace *trace, const struct instruction *instruction,
                      const ZydisDecodedOperand *operand);
// The last element that a string instruction touched, once it has run.
term_id trace_last_element(struct trace *trace, const struct instruction *instruction,
                           const ZydisDecodedOperand *operand);

// Runs one instruction, after which the one at `next_offset` runs.
void trace_run(struct trace *trace, const struct instruction *instruction, size_t next_offset);
