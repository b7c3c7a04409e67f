// What the search for types needs of an instruction set: each instruction, reduced to how it moves
// pointers between the general registers and memory. Registers have their DWARF numbers.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GENERAL_REGISTERS = 32,
    SCRATCH_REGISTER = GENERAL_REGISTERS, // carries a value from one effect of a step to the next
    NO_REGISTER = UINT8_MAX,
    POINTER_SIZE = 8,
    MOST_EFFECTS = 3,
};

// base + index * scale + constant. Either register may be NO_REGISTER.
struct sum {
    uint8_t base, index;
    bool is_address; // the constant is an address in the file, counted from the instruction's
    int32_t scale;
    int64_t constant;
};

enum effect_kind {
    EFFECT_SUM,     // reg = sum; also a move, a constant, a left shift or a product with a constant
    EFFECT_LOAD,    // reg = the memory at sum
    EFFECT_STORE,   // the memory at sum = reg, or with NO_REGISTER anything else
    EFFECT_EITHER,  // reg = sum.base or sum.index
    EFFECT_MASK,    // reg = sum.base & sum.constant
    EFFECT_PRODUCT, // reg = sum.base * sum.index
};

struct effect {
    uint8_t kind, reg;
    uint16_t size; // bytes of the memory, or of the result before it is extended
    struct sum sum;
};

enum step_flow {
    STEP_NEXT,
    STEP_PADDING, // does nothing, and is no sign that the code after it is reached
    STEP_BRANCH,  // to the target or the next instruction
    STEP_JUMP,
    STEP_INDIRECT_JUMP,
    STEP_CALL, // the target is 0 if it is indirect
    STEP_STOP, // a return or a trap
};

// The memory that a sample of the instruction stands for, by the registers before it runs.
struct access {
    enum access_kind {
        ACCESS_NONE,
        ACCESS_PLAIN,
        ACCESS_FLOAT,  // arithmetic on floating-point numbers; a mere move is plain
        ACCESS_OPAQUE, // no one sum gives its address, as for a thread-local or a string copy
    } kind;
    uint16_t size; // 0 if it does not say, as for a prefetch
    struct sum address;
};

struct step {
    uint64_t target;
    uint8_t length, flow, effect_count;
    uint32_t clobbered; // a bit for each register that ends up with a value that no effect gives
    struct access access;
    struct effect effects[MOST_EFFECTS]; // in order: each sees what those before it did
};

struct instruction_set {
    unsigned elf_machine;
    unsigned got_relocation; // the type that puts a variable's address in the GOT
    uint8_t stack_pointer;
    uint8_t result;   // where a function returns a pointer
    uint32_t results; // a bit for each register in which a C function may return something
    // Fills in a step that is all zeros. False if the bytes do not start with an instruction.
    bool (*decode)(const uint8_t *bytes, size_t size, uint64_t address, struct step *step);
};

extern const struct instruction_set instruction_set_x86, instruction_set_arm64;

// For 64-bit programs. NULL if this build cannot decode the machine's instructions.
const struct instruction_set *instruction_set_find(unsigned elf_machine);

static inline struct sum sum_of(uint8_t base, int64_t constant)
{
    return (struct sum){.base = base, .index = NO_REGISTER, .constant = constant};
}

static inline void step_add(struct step *step, enum effect_kind kind, uint8_t reg, unsigned size,
                            struct sum sum)
{
    step->effects[step->effect_count++] = (struct effect){kind, reg, size, sum};
}
