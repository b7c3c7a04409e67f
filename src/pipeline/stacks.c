#include "pipeline/stacks.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/code/epilogue.h"
#include "pagesnoop/code/skid.h"
#include "pagesnoop/perf/stack.h"
#include "pagesnoop/pipeline/inspector.h"

enum {
    // Past this many, frames are published anew.
    MOST_KNOWN_FRAMES = 512 << 10,
    MOST_DERIVED_RULES = 32 << 10,
    PROLOGUE_SEARCH = 16 << 10,
    LONGEST_PROLOGUE = 16,
    // As far as the timer source looks back from where the interrupt landed.
    NEAR_INSTRUCTION = 32,
};

static struct stacks *unwrap(struct unwind_target *target)
{
    return CONTAINER_OF(target, struct stacks, target);
}

static bool find_rule(struct unwind_target *target, uint64_t address, struct frame_rule *rule)
{
    const struct process_view *view = &unwrap(target)->view;
    return code_frame_rule(view->code, &view->process->owner, address, rule);
}

static size_t read_code(struct unwind_target *target, uint64_t address, void *bytes, size_t size)
{
    struct target_view *view = &unwrap(target)->view.view;
    return view->read_code(view, address, bytes, size);
}

static bool keeps_frame_pointer(struct unwind_target *target, uint64_t address)
{
    struct stacks *stacks = unwrap(target);
    struct target_view *view = &stacks->view.view;
    if (!stacks->verdicts)
        stacks->verdicts = xcalloc(PROLOGUE_VERDICTS, sizeof(*stacks->verdicts));
    struct prologue_verdict *verdict = &stacks->verdicts[hash_u64(address) % PROLOGUE_VERDICTS];
    if (verdict->process != view->process || verdict->address != address) {
        const struct mapping_range *range = view->find_range(view, address);
        uint8_t code[PROLOGUE_SEARCH + LONGEST_PROLOGUE];
        size_t before = min_u64(address - range->start, PROLOGUE_SEARCH);
        size_t size = read_code(target, address - before, code, before + LONGEST_PROLOGUE);
        *verdict = (struct prologue_verdict){
            view->process, address, size > before && prologue_keeps_frame_pointer(code, size)};
    }
    return verdict->keeps_frame_pointer;
}

static struct frame_rule derive_rule(struct unwind_target *target, uint64_t ip)
{
    struct stacks *stacks = unwrap(target);
    struct target_view *view = &stacks->view.view;
    struct code_location location;
    if (!view->find_code(view, ip, &location) || !location.file)
        return (struct frame_rule){.kind = RULE_NONE};
    struct frame_rule *rule =
        map_record(&stacks->derived_rules, location.file, location.offset, sizeof(*rule));
    if (rule->kind == RULE_NONE)
        *rule = epilogue_rule(view, ip);
    return *rule;
}

void stacks_init(struct stacks *stacks, struct publisher *publisher, struct inspector *inspector,
                 struct code_library *code)
{
    *stacks = (struct stacks){{find_rule, read_code, keeps_frame_pointer, derive_rule},
                              .publisher = publisher};
    process_view_init(&stacks->view, inspector, code);
}

void stacks_deinit(struct stacks *stacks)
{
    map_deinit(&stacks->frames);
    free(stacks->verdicts);
    control_flow_deinit(&stacks->code);
    map_free_all(&stacks->derived_rules);
    goroutines_tidy(&stacks->goroutines);
    stack_cuts_deinit(&stacks->cuts);
    deferred_chains_deinit(&stacks->deferred);
}

// In each mode the chain starts where the thread was, and goes on with return addresses. Returns
// the cookie of a user part that was left for later, or 0.
static uint64_t read_chain(struct cursor chain, struct unwound_stack *stack)
{
    for (bool is_return = false; chain.left && stack->count < MOST_FRAMES;) {
        uint64_t address = cursor_u64(&chain);
        if (address == CONTEXT_USER_DEFERRED)
            return cursor_u64(&chain);
        if (address && address < (uint64_t)PERF_CONTEXT_MAX)
            stack->addresses[stack->count++] = address - is_return;
        is_return = address < (uint64_t)PERF_CONTEXT_MAX;
    }
    return 0;
}

// For a record without a copy of the stack. Returns the kind of the outermost frame.
static enum frame_kind trust_chain(struct stacks *stacks, const struct perf_record *record,
                                   struct unwound_stack *stack)
{
    uint64_t cookie = read_chain(record->sample.chain, stack);
    struct cursor user_part = deferred_chains_find(&stacks->deferred, record->tid, cookie);
    if (cookie && !user_part.left)
        return FRAME_CUT;
    read_chain(user_part, stack);
    // The kernel follows frame pointers blindly: what lies past a stray address is not trusted.
    for (size_t i = 1; i < stack->count; i++) {
        const struct mapping_range *range =
            address_space_find(stacks->view.process->owner.space, stack->addresses[i]);
        if (!address_is_kernel(stack->addresses[i]) &&
            (!range || !(range->protection & PROT_EXEC))) {
            stack->count = i;
            return FRAME_CUT;
        }
    }
    return FRAME_OTHER;
}

static void unwind_whole(struct stacks *stacks, const struct unwind_start *start,
                         struct unwound_stack *stack)
{
    unwind(&stacks->target, start, stack);
    goroutines_continue(&stacks->goroutines, &stacks->target, &stacks->view.view, &stacks->code,
                        start, stack);
}

// Where the hardware sampled `start->ip`, and the thread was interrupted later. In generated code
// no function is known yet, so the stack stays the interrupt's and the report joins the two.
static void unwind_after_skid(struct stacks *stacks, struct unwind_start *start,
                              bool has_access_registers, uint64_t interrupt,
                              struct unwound_stack *stack)
{
    struct skid skid = {&stacks->code, &stacks->view.view, start->ip, interrupt};
    bool knows_function = function_at(skid.code, skid.view, skid.access).start;
    start->ip = interrupt;
    if (!has_access_registers || skid_fit_registers(&skid, start))
        unwind_whole(stacks, start, stack);
    if (knows_function) {
        (has_access_registers ? skid_repair : skid_rewind)(&skid, stack);
    } else if (has_access_registers) {
        stack->addresses[0] = interrupt;
    }
}

static enum frame_kind unwind_copy(struct stacks *stacks, const struct perf_sample *sample,
                                   struct unwound_stack *stack)
{
    read_chain(sample->chain, stack);
    size_t in_kernel = 0;
    while (in_kernel < stack->count && address_is_kernel(stack->addresses[in_kernel]))
        in_kernel++;
    uint64_t interrupt = in_kernel < stack->count ? stack->addresses[in_kernel] : 0;
    stack->count = address_is_kernel(sample->ip) ? in_kernel : 0;
    struct perf_stack_registers registers;
    if (!stacks->view.inspector->has_files) {
        publish_warning(stacks->publisher,
                        "the stack copies of perf's --call-graph dwarf are not unwound; use its "
                        "--call-graph fp, or 'pagesnoop record -g'");
    } else if (perf_sample_stack_registers(sample, &registers)) {
        struct unwind_start start = {registers.machine, registers.ip,   registers.sp,
                                     registers.fp,      registers.link, sample->stack};
        control_flow_trim(&stacks->code);
        stacks->code.set = instruction_set_find(start.machine);
        if (interrupt && !address_is_kernel(sample->ip))
            unwind_after_skid(stacks, &start, registers.are_of_access, interrupt, stack);
        else
            unwind_whole(stacks, &start, stack);
    }
    return stack->is_complete ? FRAME_START : FRAME_CUT;
}

static uint64_t frame_id(struct stacks *stacks, struct frame frame)
{
    union map_value *known =
        map_slot(&stacks->frames, frame.parent, frame.site * FRAME_KIND_COUNT + frame.kind);
    if (!known->number) {
        publish_fact(stacks->publisher, FACT_FRAME, &frame);
        known->number = frame.id;
    }
    return known->number;
}

// If not, the report decides, when more functions have names.
static bool is_same_function(struct target_view *view, const struct perf_sample *sample,
                             uint64_t ip, uint64_t interrupted)
{
    struct code_location location;
    if (ip == interrupted)
        return true;
    if (!view->find_code(view, ip, &location) || !location.function_end)
        return ip != sample->ip && interrupted - ip <= NEAR_INSTRUCTION;
    return interrupted >= location.function_start && interrupted < location.function_end;
}

static uint64_t site_at(struct stacks *stacks, uint64_t address, uint64_t caller, bool is_innermost)
{
    const struct code_owner *owner = &stacks->view.process->owner;
    return code_site(stacks->view.code, owner, address_space_find(owner->space, address), address,
                     caller, is_innermost ? &stacks->view.view : NULL);
}

// With a sample, returns the frame that led to its instruction.
static uint64_t take(struct stacks *stacks, struct tracked_process *process,
                     const struct perf_record *record, struct sample *sample)
{
    if (!(record->sample.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)))
        return 0;
    struct target_view *view = process_view_of(&stacks->view, process);
    struct unwound_stack stack;
    stack.count = stack.is_complete = 0;
    stack.cut = CUT_UNEXPLAINED;
    bool has_copy = record->sample.sample_type & PERF_SAMPLE_STACK_USER;
    enum frame_kind outermost = has_copy ? unwind_copy(stacks, &record->sample, &stack)
                                         : trust_chain(stacks, record, &stack);
    if (sample && has_copy && stack.count)
        stack_cuts_add(&stacks->cuts, view, &stack);
    uint64_t id = frame_id(stacks, (struct frame){.kind = outermost}), caller = 0;
    for (size_t i = stack.count; i-- > 0; caller = stack.addresses[i]) {
        uint64_t address = stack.addresses[i];
        if (!i && sample && is_same_function(view, &record->sample, sample->ip, address)) {
            sample->site = site_at(stacks, sample->ip, caller, true);
            break;
        }
        id = frame_id(stacks, (struct frame){0, id, site_at(stacks, address, caller, !i),
                                             !i && sample ? FRAME_INTERRUPTED : FRAME_CALL});
    }
    return id;
}

void stacks_take(struct stacks *stacks, struct tracked_process *process,
                 const struct perf_record *record, struct sample *sample)
{
    sample->stack = take(stacks, process, record, sample);
}

uint64_t stacks_take_origin(struct stacks *stacks, struct tracked_process *process,
                            const struct perf_record *record)
{
    return take(stacks, process, record, NULL);
}

void stacks_tidy(struct stacks *stacks, bool last)
{
    static const struct warning varied = {
        .text = "the Go callers of C code are read some milliseconds after a sample, and several "
                "call the same C function: their shares hold, but not which memory each one uses",
        .is_about_stacks = true};
    if (last || stacks->publisher->sink->is_live_view)
        stack_cuts_explain(&stacks->cuts, stacks->publisher);
    if (stacks->goroutines.have_varied)
        publish_warning_once(stacks->publisher, varied);
    goroutines_tidy(&stacks->goroutines);
    if (stacks->derived_rules.count > MOST_DERIVED_RULES)
        map_free_all(&stacks->derived_rules);
    free(TAKE(stacks->verdicts)); // generated code gets replaced
    if (stacks->frames.count <= MOST_KNOWN_FRAMES)
        return;
    MAP_FOR_EACH(entry, &stacks->frames)
        publish_retirement(stacks->publisher, FACT_FRAME, entry->value.number);
    map_deinit(&stacks->frames);
}
