// What the timer source needs of an instruction set.
#pragma once

#include "pagesnoop/source/source.h"

struct architecture {
    uint64_t register_mask; // for sample_regs_user
    unsigned stack_pointer; // its bit in that mask
    // As in struct source.
    void *(*create)(void);
    void (*destroy)(void *state);
    void (*decode)(const struct decode_request *request, struct sample *sample);
};

extern const struct architecture architecture_x86;
