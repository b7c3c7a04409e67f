// What the timer source needs of an instruction set.
#pragma once

#include "pagesnoop/source/source.h"

struct architecture {
    uint64_t register_mask; // for sample_regs_user
    unsigned stack_pointer; // its bit in that mask
    // As in struct source.
    void *(*create)(void);
    void (*destroy)(void *state);
    void (*decode)(struct decode_request *request, struct sample *sample);
    // NULL if the bytes do not start with an instruction. Free it.
    char *(*disassemble)(const void *bytes, size_t size, unsigned bits);
    unsigned breakpoint_length; // bp_len for an instruction
};

extern const struct architecture architecture_x86;
// NULL where this build cannot decode the machine's instructions.
extern const struct architecture *const native_architecture;

// The instruction at `ip` of a 32-bit or 64-bit program, or NULL. `view` may be NULL. Free it.
char *disassemble_at(struct target_view *view, uint64_t ip, unsigned bits);
