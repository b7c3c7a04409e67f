// Weighs what the variables declare against what was derived, at one instruction.
#pragma once

#include "pagesnoop/model/untyped.h"
#include "types/machine_state.h"
#include "types/member_path.h"

// Just before one instruction.
struct moment {
    struct program *program;
    struct machine_state *state;
    const struct declaration *const *declared; // those that hold, by register
    size_t declared_count;
};

// Puts the declared types into the registers.
void moment_apply_declarations(const struct moment *moment);

// Finds the object that an access reaches, and its member.
enum untyped moment_find_object(const struct moment *moment, struct access access,
                                struct value *object, struct member_path *path);

// The value that a load of a whole register from this address gives.
struct value moment_load(const struct moment *moment, struct sum address);
