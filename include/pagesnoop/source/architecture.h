// What the timer source needs of a machine's architecture.
#pragma once

#include "pagesnoop/source/calibration.h"
#include "pagesnoop/source/recovery/isa.h"
#include "pagesnoop/source/source.h"

struct architecture {
    const struct isa *isa;
    uint64_t register_mask; // for sample_regs_user
    unsigned stack_pointer; // its bit in that mask
    // False if some are missing, or the program is of a kind that is not decoded.
    bool (*read_registers)(const struct perf_sample *sample, struct registers *registers);
    // NULL if the bytes do not start with an instruction. Free it.
    char *(*disassemble)(const void *bytes, size_t size, unsigned bits);
    unsigned breakpoint_length; // bp_len for an instruction
    // To find out where samples land. NULL where they are known to land after the access.
    const struct chase *chase;
};

extern const struct architecture architecture_x86, architecture_arm64;
// NULL where this build cannot decode the machine's instructions.
extern const struct architecture *const native_architecture;

// Measures on the first call. Sets NULL if the architecture needs no calibration.
MUST_CHECK struct error *native_calibration(const struct calibration **calibration);

// The instruction at `ip` of a 32-bit or 64-bit program, or NULL. `view` may be NULL. Free it.
char *disassemble_at(struct target_view *view, uint64_t ip, unsigned bits);
