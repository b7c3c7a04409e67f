// Counts why stacks were cut, and says so in warnings.
#pragma once

#include "pagesnoop/base/string_table.h"
#include "pagesnoop/code/unwinder.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/source/source.h"

enum {
    CUT_GENERATED = CUT_SKID + 1, // CUT_NO_RULE, outside any file
    CUT_COUNT
};

// All zeros is empty.
struct stack_cuts {
    uint64_t stacks, counts[CUT_COUNT];
    bool is_explained[CUT_COUNT];
    struct string_table files; // that lacked rules
};

void stack_cuts_deinit(struct stack_cuts *cuts);
void stack_cuts_add(struct stack_cuts *cuts, struct target_view *view,
                    const struct unwound_stack *stack);
// Explains each cause once, if it has cut a noticeable part of the stacks so far.
void stack_cuts_explain(struct stack_cuts *cuts, struct publisher *publisher);
