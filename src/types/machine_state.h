// What is known of the registers and the stack frame between two instructions.
#pragma once

#include "types/declarations.h"
#include "types/program.h"

enum {
    MOST_SLOTS = 48
};

struct machine_state {
    struct value registers[FRAME_REGISTER + 1];
    size_t slot_count;
    // The slots that hold addresses, by their offsets in the frame.
    struct slot {
        int64_t offset;
        struct value value;
    } slots[MOST_SLOTS];
};

// Nothing is known.
void machine_state_init(struct machine_state *state);

bool machine_state_equals(const struct machine_state *a, const struct machine_state *b);

// Keeps what also holds in `other`.
void machine_state_join(struct machine_state *state, const struct machine_state *other,
                        struct program *program);

struct value machine_state_load(const struct machine_state *state, int64_t offset);
void machine_state_store(struct machine_state *state, int64_t offset, uint64_t size,
                         struct value value);

struct value machine_state_sum(const struct machine_state *state, const struct program *program,
                               struct sum sum);
