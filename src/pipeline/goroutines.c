#include "pipeline/goroutines.h"

// What the runtime sets a goroutine's stack guard to while it is outside Go.
#define GUARD_OUTSIDE_GO ((uint64_t)-1314)

enum {
    SCRATCH_WORDS = 8,
    LONGEST_COPY = 16 << 10,
    MOST_KNOWN = 256,
};

// How the runtime's struct g starts.
struct goroutine {
    uint64_t stack_low, stack_high, guard, others[4], saved_sp;
};

struct call {
    struct unwind_target *target;
    struct target_view *view;
    struct control_flow *code;
    unsigned machine;
    uint64_t goroutine, depth; // that of the stack pointer below the top of its stack
    uint64_t frame_size;
    struct function callee;
};

void goroutines_tidy(struct goroutines *goroutines)
{
    map_free_all(&goroutines->callers);
}

// The runtime saves the depth and the goroutine side by side: at the stack pointer, or before
// Go 1.21 five words above it.
static bool find_goroutine(struct cursor scratch, struct call *call)
{
    uint64_t words[SCRATCH_WORDS];
    cursor_read(&scratch, words, sizeof(words));
    const uint64_t *pair = call->frame_size > POINTER_SIZE ? words : words + 5;
    call->depth = pair[0];
    call->goroutine = pair[1];
    return call->goroutine && call->depth >= call->frame_size + POINTER_SIZE && call->depth < GIB;
}

// The wrapper that cgo writes may have jumped to the C function.
static bool leads_to_callee(const struct call *call, uint64_t wrapper)
{
    struct function function = function_at(call->code, call->view, wrapper);
    if (function.start == call->callee.start)
        return true;
    for (size_t i = 0; function.flow && i < function.flow->direct.count; i++)
        if (control_flow_link(call->code, call->view,
                              function.start + function.flow->direct.items[i].target) ==
            call->callee.start)
            return true;
    return false;
}

static bool read_callers(const struct call *call, struct unwound_stack *callers)
{
    struct target_view *view = call->view;
    struct goroutine now;
    if (view->read_data(view, call->goroutine, &now, sizeof(now)) != sizeof(now) ||
        now.guard != GUARD_OUTSIDE_GO || now.stack_high - now.saved_sp != call->depth)
        return false;
    uint8_t bytes[LONGEST_COPY];
    struct cursor in = cursor_over(
        bytes, view->read_data(view, now.saved_sp, bytes, min_u64(call->depth, sizeof(bytes))));
    cursor_take(&in, call->frame_size - POINTER_SIZE);
    uint64_t return_address = cursor_u64(&in);
    struct unwind_start start = {call->machine, return_address - 1, now.saved_sp + call->frame_size,
                                 .stack = in};
    if (!leads_to_callee(call, cursor_u64(&in)))
        return false;
    callers->count = 0;
    unwind(call->target, &start, callers);
    return callers->count;
}

static bool are_same(const struct unwound_stack *one, const struct unwound_stack *other)
{
    return one->count == other->count &&
           !memcmp(one->addresses, other->addresses, one->count * sizeof(*one->addresses));
}

// The goroutine runs on while it is read, so a stack counts once it has been seen twice.
static const struct unwound_stack *find_callers(struct goroutines *goroutines,
                                                const struct call *call)
{
    uint64_t key = hash_u64(call->view->process) ^ call->callee.start;
    struct unwound_stack *known = map_pointer(&goroutines->callers, key, call->depth), now, again;
    if (!read_callers(call, &now) || (known && are_same(known, &now)) ||
        !read_callers(call, &again) || !are_same(&now, &again))
        return known;
    goroutines->have_varied |= !!known;
    if (goroutines->callers.count == MOST_KNOWN)
        goroutines_tidy(goroutines);
    known = map_record(&goroutines->callers, key, call->depth, sizeof(*known));
    *known = now;
    return known;
}

void goroutines_continue(struct goroutines *goroutines, struct unwind_target *target,
                         struct target_view *view, struct control_flow *code,
                         const struct unwind_start *start, struct unwound_stack *stack)
{
    struct frame_rule rule;
    if (stack->is_complete || stack->cut != CUT_SWITCH || stack->count < 2 ||
        !target->find_rule(target, stack->addresses[stack->count - 1], &rule) ||
        rule.kind != RULE_CGO)
        return;
    struct call call = {target,
                        view,
                        code,
                        start->machine,
                        .frame_size = (uint64_t)rule.cfa.offset,
                        .callee = function_at(code, view, stack->addresses[stack->count - 2])};
    struct cursor scratch = start->stack;
    cursor_take(&scratch, stack->sp - start->sp);
    const struct unwound_stack *callers = call.callee.start && find_goroutine(scratch, &call)
                                              ? find_callers(goroutines, &call)
                                              : NULL;
    if (!callers || stack->count + callers->count > MOST_FRAMES)
        return;
    memcpy(stack->addresses + stack->count, callers->addresses,
           callers->count * sizeof(*callers->addresses));
    stack->count += callers->count;
    stack->is_complete = callers->is_complete;
    stack->cut = callers->cut;
    stack->culprit = callers->culprit;
}
