#include "pagesnoop/code/skid.h"

#include <string.h>

enum {
    // How far a thread can get between the access and the interrupt.
    MOST_RETURNS = 4,
    NEAR_FRAMES = 8,
    MOST_HOPS = 32,
    // Another way to the access is a rival if it is at most this much longer than the shortest.
    RIVAL_HOPS = 8,
    MOST_WAYS = 256,
    MOST_TAIL_CALLS = 2,
    LONGEST_INSTRUCTION = 15,
};

// Where the thread may have been before the interrupt. Its stack was then the later one from
// `frame` outward, below the calls that have returned since.
struct way {
    uint64_t position; // the next instruction
    struct function function;
    size_t frame, call_count;
    uint64_t calls[MOST_RETURNS]; // where each starts, the outermost first
    unsigned hops;
    bool is_past_access; // it seeks the run before the last, which a long skid can hide
};

// A search backwards through the code, breadth first, for the last run of the access.
struct search {
    const struct skid *skid;
    const struct unwound_stack *stack;
    struct function accessor;
    struct way ways[MOST_WAYS], found;
    size_t way_count;
    bool has_found, is_in_doubt;
};

static struct function function_of(const struct skid *skid, uint64_t address)
{
    return function_at(skid->code, skid->view, address);
}

// Where a direct transfer of the function leads.
static uint64_t target_of(const struct skid *skid, struct function function,
                          const struct transfer *transfer)
{
    return control_flow_link(skid->code, skid->view, function.start + transfer->target);
}

static bool is_same_stack(const struct way *a, const struct way *b)
{
    return a->frame == b->frame && a->call_count == b->call_count &&
           !memcmp(a->calls, b->calls, a->call_count * sizeof(*a->calls));
}

// The functions of a stack from the access outward. One that calls itself stands once.
struct path {
    uint64_t functions[1 + MOST_RETURNS + MOST_HOPS + NEAR_FRAMES];
    size_t count;
};

static void extend_path(const struct search *search, struct path *path, uint64_t address)
{
    uint64_t function = function_of(search->skid, address).start ?: address;
    if (function != path->functions[path->count - 1] && path->count < ARRAY_SIZE(path->functions))
        path->functions[path->count++] = function;
}

static struct path path_of(const struct search *search, const struct way *way, size_t last_frame)
{
    struct path path = {{search->accessor.start}, 1};
    for (size_t i = way->call_count; i-- > 0;)
        extend_path(search, &path, way->calls[i]);
    for (size_t i = way->frame + 1; i <= last_frame && i < search->stack->count; i++)
        extend_path(search, &path, search->stack->addresses[i]);
    return path;
}

static bool is_same_path(const struct search *search, const struct way *a, const struct way *b)
{
    if (is_same_stack(a, b))
        return true;
    size_t shared_frame = max_u64(a->frame, b->frame) + 1;
    struct path one = path_of(search, a, shared_frame), other = path_of(search, b, shared_frame);
    return !memcmp(&one, &other, sizeof(one));
}

static void arrive(struct search *search, const struct way *way)
{
    search->is_in_doubt |= search->has_found && !is_same_path(search, way, &search->found);
    if (!search->has_found)
        search->found = *way;
    search->has_found = true;
}

// A way that ends within a call of the accessing function is explained by that call.
static bool arrive_in_running_call(struct search *search, struct way way)
{
    way.call_count = 0;
    for (; way.frame < min_u64(search->stack->count, NEAR_FRAMES); way.frame++)
        if (function_holds(search->accessor, search->stack->addresses[way.frame])) {
            arrive(search, &way);
            return true;
        }
    return false;
}

// Anything may have run before this point, as in a function that was called through a pointer.
static void lose_track(struct search *search, const struct way *way)
{
    if (!way->is_past_access && !arrive_in_running_call(search, *way))
        search->is_in_doubt = true;
}

static void add_way(struct search *search, struct way way, struct function function,
                    uint64_t position)
{
    way.function = function;
    way.position = position;
    way.hops++;
    for (const struct way *old = search->ways; old < search->ways + search->way_count; old++)
        if (old->position == position && old->is_past_access == way.is_past_access &&
            is_same_stack(old, &way))
            return;
    if (search->way_count == MOST_WAYS)
        lose_track(search, &way);
    else
        search->ways[search->way_count++] = way;
}

static void pass_access(struct search *search, struct way way)
{
    arrive(search, &way);
    way.is_past_access = true;
    add_way(search, way, search->accessor, search->skid->access);
}

// The transfer was the last instruction to run.
static void go_back_to(struct search *search, struct way way, struct function function,
                       const struct transfer *transfer)
{
    uint64_t address = function.start + transfer->place;
    if (address == search->skid->access)
        pass_access(search, way);
    else
        add_way(search, way, function, address);
}

static bool leaves(struct function function, const struct transfer *transfer)
{
    return transfer->flow != STEP_CALL && transfer->is_direct &&
           !function_holds(function, function.start + transfer->target);
}

static void go_back_to_returns(struct search *search, const struct way *way, uint64_t callee,
                               unsigned tail_calls)
{
    struct function function = function_of(search->skid, callee);
    if (function.flow && tail_calls && callee != function.start)
        return; // from a function's cold part back into it
    if (!function.flow || tail_calls > MOST_TAIL_CALLS) {
        lose_track(search, way);
        return;
    }
    VECTOR_FOR_EACH(transfer, &function.flow->transfers) {
        if (transfer->flow == STEP_STOP)
            go_back_to(search, *way, function, transfer);
        else if (transfer->flow == STEP_INDIRECT_JUMP)
            lose_track(search, way);
        else if (transfer->flow == STEP_JUMP && leaves(function, transfer))
            go_back_to_returns(search, way, target_of(search->skid, function, transfer),
                               tail_calls + 1);
    }
}

static void go_back_into_callee(struct search *search, struct way way, const struct transfer *call)
{
    uint64_t address = way.function.start + call->place;
    if (address == search->skid->access) {
        pass_access(search, way);
    } else if (!call->is_direct || way.call_count == MOST_RETURNS) {
        lose_track(search, &way);
    } else {
        way.calls[way.call_count++] = address;
        go_back_to_returns(search, &way, target_of(search->skid, way.function, call), 0);
    }
}

// The call that holds this address, or NULL.
static const struct transfer *call_at(struct function function, uint64_t address)
{
    const struct transfer *call =
        function.flow ? function_transfer_before(function, address + 1) : NULL;
    return call && call->flow == STEP_CALL && address < function.start + call->next ? call : NULL;
}

static void go_back_to_caller(struct search *search, const struct way *way)
{
    struct way outer = *way;
    uint64_t address = outer.call_count ? outer.calls[--outer.call_count]
                       : ++outer.frame < search->stack->count
                           ? search->stack->addresses[outer.frame]
                           : 0;
    struct function caller = function_of(search->skid, address);
    const struct transfer *call = call_at(caller, address);
    if (call && !call->is_direct) {
        go_back_to(search, outer, caller, call);
        return;
    }
    struct function called = call ? function_of(search->skid, target_of(search->skid, caller, call))
                                  : (struct function){0};
    if (called.start == way->function.start) {
        go_back_to(search, outer, caller, call);
        return;
    }
    // The function that was called must have jumped here.
    transfer_list jumps =
        called.flow ? function_transfers_to(called, way->function.start, way->function.start)
                    : (transfer_list){0};
    if (!jumps.count)
        lose_track(search, way);
    VECTOR_FOR_EACH(jump, &jumps)
        if (jump->flow != STEP_CALL)
            go_back_to(search, *way, called, jump);
}

// Goes back over the straight code before the position, and to all that can lead into it.
static void follow(struct search *search, const struct way *way)
{
    struct function function = way->function;
    if (!function.flow) {
        lose_track(search, way);
        return;
    }
    const struct transfer *before = function_transfer_before(function, way->position);
    uint64_t first = function.start + (before ? before->next : 0), access = search->skid->access;
    bool has_access = access + 1 == way->position || (access >= first && access < way->position);
    transfer_list jumps =
        function_transfers_to(function, has_access ? access + 1 : first, way->position);
    VECTOR_FOR_EACH(jump, &jumps)
        if (jump->flow != STEP_CALL)
            go_back_to(search, *way, function, jump);
    if (has_access)
        pass_access(search, *way);
    else if (!before)
        go_back_to_caller(search, way);
    else if (before->flow == STEP_BRANCH)
        go_back_to(search, *way, function, before);
    else if (before->flow == STEP_CALL)
        go_back_into_callee(search, *way, before);
    else if (!jumps.count) // such as a case of a switch
        lose_track(search, way);
}

// The thread was at `position` in that frame. False, changing nothing, unless one path fits.
static bool rewind_from(const struct skid *skid, struct unwound_stack *stack, size_t frame,
                        uint64_t position)
{
    struct search search;
    search.skid = skid;
    search.stack = stack;
    search.accessor = function_of(skid, skid->access);
    search.way_count = search.has_found = search.is_in_doubt = 0;
    add_way(&search, (struct way){.frame = frame}, function_of(skid, position), position);
    for (size_t i = 0; i < search.way_count && !search.is_in_doubt; i++) {
        const struct way *way = &search.ways[i];
        if (search.has_found && way->hops > search.found.hops + RIVAL_HOPS)
            break;
        if (way->hops <= MOST_HOPS)
            follow(&search, way);
        else if (!way->is_past_access)
            arrive_in_running_call(&search, *way);
    }
    const struct way *found = &search.found;
    if (!search.has_found || search.is_in_doubt)
        return false;
    size_t inner = 1 + found->call_count, outer = stack->count - found->frame - 1;
    if (inner + outer > MOST_FRAMES)
        return false;
    memmove(stack->addresses + inner, stack->addresses + found->frame + 1,
            outer * sizeof(*stack->addresses));
    stack->count = inner + outer;
    stack->addresses[0] = skid->access;
    // As in any stack, a caller's address is its call's last byte.
    for (size_t i = 1; i < inner; i++) {
        uint64_t call = found->calls[found->call_count - i];
        struct function caller = function_of(skid, call);
        stack->addresses[i] = caller.start + call_at(caller, call)->next - 1;
    }
    return true;
}

static void cut(struct unwound_stack *stack, size_t count)
{
    stack->count = count;
    stack->is_complete = false;
    stack->cut = CUT_SKID;
}

void skid_rewind(const struct skid *skid, struct unwound_stack *stack)
{
    if (stack->count && rewind_from(skid, stack, 0, skid->interrupt))
        return;
    stack->addresses[0] = skid->access;
    cut(stack, 1);
}

// --- Stacks whose return addresses may have been overwritten ---

// In rising order.
enum fit {
    FITS_NOT,
    MAY_FIT,
    FITS
};

// Whether a call of this address can have been running `callee`.
static enum fit leads_to(const struct skid *skid, uint64_t address, struct function callee,
                         unsigned tail_calls)
{
    struct function function = function_of(skid, address);
    if (function_holds(callee, address))
        return FITS;
    if (!function.flow || !callee.start)
        return MAY_FIT;
    enum fit best = FITS_NOT;
    VECTOR_FOR_EACH(transfer, &function.flow->transfers) {
        enum fit fit = transfer->flow == STEP_INDIRECT_JUMP ? MAY_FIT : FITS_NOT;
        if (leaves(function, transfer) && tail_calls < MOST_TAIL_CALLS)
            fit = leads_to(skid, target_of(skid, function, transfer), callee, tail_calls + 1);
        best = fit > best ? fit : best;
    }
    return best;
}

// Whether the interrupt came in this function or in one that it calls.
static bool was_running(const struct skid *skid, struct function function)
{
    uint64_t interrupted = function_of(skid, skid->interrupt).start;
    return function_holds(function, skid->interrupt) ||
           (function.flow && function_transfers_to(function, interrupted, interrupted).count);
}

void skid_repair(const struct skid *skid, struct unwound_stack *stack)
{
    stack->addresses[0] = skid->access;
    if (!stack->count)
        cut(stack, 1);
    struct function callee = function_of(skid, skid->access);
    bool is_still_there = was_running(skid, callee);
    size_t later = 0; // the outermost frame that has made another call since
    uint64_t later_call = 0;
    for (size_t frame = 1; frame < min_u64(stack->count, NEAR_FRAMES); frame++) {
        uint64_t address = stack->addresses[frame];
        struct function caller = function_of(skid, address);
        const struct transfer *call = call_at(caller, address);
        uint64_t called = call && call->is_direct ? target_of(skid, caller, call) : 0;
        enum fit fit = called ? leads_to(skid, called, callee, 0) : MAY_FIT;
        bool is_return_address = call ? address + 1 == caller.start + call->next : !caller.flow;
        is_still_there |= was_running(skid, caller) ||
                          (fit == FITS_NOT && was_running(skid, function_of(skid, called)));
        if (!is_return_address || (fit == MAY_FIT && !is_still_there)) {
            cut(stack, frame);
        } else if (fit == FITS_NOT) {
            later = frame;
            later_call = caller.start + call->place;
        }
        callee = caller;
    }
    // Even where all fit, a later call of the same function may have written them.
    if (!rewind_from(skid, stack, later, later ? later_call : skid->access + 1))
        cut(stack, 1);
}

bool skid_fit_registers(const struct skid *skid, struct unwind_start *start)
{
    const struct instruction_set *set = skid->code->set;
    uint8_t bytes[LONGEST_INSTRUCTION];
    size_t size = skid->view->read_code(skid->view, skid->access, bytes, sizeof(bytes));
    struct step step = {0};
    if (!set || !set->decode(bytes, size, skid->access, &step) || step.flow == STEP_STOP)
        return false;
    start->ip = skid->access + (step.flow == STEP_NEXT ? step.length : 0);
    if (step.flow == STEP_CALL) {
        start->sp += POINTER_SIZE;
        cursor_take(&start->stack, POINTER_SIZE);
    }
    return true;
}
