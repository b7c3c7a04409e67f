// IBS and PEBS name an access exactly, but the kernel copies the stack at the interrupt, which
// comes some instructions later. By then the function may have returned and others been called.
// These find the access's own stack, and cut it where the code leaves a doubt.
#pragma once

#include "pagesnoop/code/control_flow.h"
#include "pagesnoop/code/unwinder.h"

struct skid {
    struct control_flow *code;
    struct target_view *view;
    uint64_t access, interrupt; // the two instructions; the first is in a known function
};

// Turns the stack at the interrupt into that of the access.
void skid_rewind(const struct skid *skid, struct unwound_stack *stack);

// The same for a stack that was unwound from the access's registers through the later bytes.
void skid_repair(const struct skid *skid, struct unwound_stack *stack);

// Registers of an access are those after its instruction. This sets `start` so that its ip fits
// them, and is false if the instruction has left the frame.
bool skid_fit_registers(const struct skid *skid, struct unwind_start *start);
