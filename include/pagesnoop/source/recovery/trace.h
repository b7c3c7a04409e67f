// Runs instructions on symbols instead of numbers, to learn how an address relates to the
// registers that a sample holds. Memory is never consulted: every load yields an opaque value.
#pragma once

#include "pagesnoop/source/recovery/listing.h"
#include "pagesnoop/source/recovery/registers.h"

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
    TERM_BELOW,        // 1 if `left` is less than `right` as unsigned numbers, else 0
    TERM_SIGN_EXTEND,  // from `right` bits
    TERM_RESULT_FLAGS, // RESULT_FLAGS as a result of `right` bits sets them
    TERM_LOADED,       // only in formulas: the `right` bits that are at `left` now
};

enum {
    // Where REGISTER_FLAGS has them.
    RESULT_PARITY = 1 << 2,
    RESULT_ZERO = 1 << 6,
    RESULT_SIGN = 1 << 7,
    RESULT_FLAGS = RESULT_PARITY | RESULT_ZERO | RESULT_SIGN,
};

enum {
    MOST_TERMS = 512,
    MOST_ASSERTIONS = 8,
};

// An index into a trace's terms. 0 is a value about which nothing can be learnt.
typedef uint16_t term_id;

// A value, at the width of the program's registers. Its operands have lower ids.
struct term {
    uint8_t operation;
    term_id left, right;
    uint64_t constant;
};

// What the flags stand for, where samples do not hold them. All zeros is unknown.
struct comparison {
    term_id result;
    term_id left, right; // both 0 unless the result is their difference
    uint8_t bits;
};

struct trace {
    unsigned bits, general_count;
    size_t sampled_offset; // where the sample's IP is in the listing
    term_id registers[MOST_GENERAL_REGISTERS];
    term_id result_flags; // RESULT_FLAGS as they are now
    uint16_t conditions;  // a bit for each condition code that the flags now meet
    struct comparison comparison;
    term_id assertions[MOST_ASSERTIONS]; // all are 0 if the branches went as traced
    size_t assertion_count;
    size_t count;
    struct term terms[MOST_TERMS];
};

// Starts with nothing known, to run up to the sampled instruction.
void trace_init(struct trace *trace, const struct listing *listing, size_t sampled_offset);
// Starts with the sample's registers, to run on from the sampled instruction.
void trace_init_at_sample(struct trace *trace, const struct listing *listing,
                          size_t sampled_offset);

term_id trace_leaf(struct trace *trace, enum operation operation, uint64_t constant);
term_id trace_opaque(struct trace *trace);
term_id trace_constant(struct trace *trace, uint64_t value);
term_id trace_combine(struct trace *trace, enum operation operation, term_id left, term_id right);
term_id trace_with_constant(struct trace *trace, enum operation operation, term_id left,
                            uint64_t constant);
// Cuts a value to its low bits, and fills the rest with zeros or with its sign.
term_id trace_truncate(struct trace *trace, term_id value, unsigned bits);
term_id trace_sign_extend(struct trace *trace, term_id value, unsigned bits);

void trace_assert_zero(struct trace *trace, term_id value);
