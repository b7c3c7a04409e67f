// The Go callers of C code. Go runs C on the thread's own stack, so a sample's copy ends where the
// goroutine's stack would go on. That one is read from the process, some milliseconds later.
#pragma once

#include "pagesnoop/code/control_flow.h"
#include "pagesnoop/code/unwinder.h"

// All zeros is empty.
struct goroutines {
    struct map callers; // by process, C function and depth: the stack that was last seen there
    bool have_varied;   // so a sample may have been given the callers of another call
};

// Forgets the stacks.
void goroutines_tidy(struct goroutines *goroutines);

// Continues a stack that ends in the runtime's call of C, if the goroutine is or lately was seen
// in a call of the same function at the same depth.
void goroutines_continue(struct goroutines *goroutines, struct unwind_target *target,
                         struct target_view *view, struct control_flow *code,
                         const struct unwind_start *start, struct unwound_stack *stack);
