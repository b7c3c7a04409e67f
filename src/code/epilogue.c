#include "pagesnoop/code/epilogue.h"

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/types/instruction_set.h"

#include <elf.h>

enum {
    MOST_STEPS = 1024,
    FARTHEST = 1 << 24,
    WINDOW = 256,
    LONGEST_INSTRUCTION = 15,
    FRAME_POINTER = 6,
    RETURN = 0xc3,
};

// The registers as they will be at `ip`, by those at the start.
struct way {
    uint64_t ip;
    struct rule_value sp, fp;
    struct rule_value pushed, pushed_at; // a frame pointer that the way itself has saved
};

struct search {
    struct target_view *view;
    const struct instruction_set *set;
    VECTOR(struct way) ways, after_calls;
    struct map visited;
    uint8_t code[WINDOW];
    uint64_t code_start, code_size;
};

static struct rule_value sum_value(const struct search *search, const struct way *way,
                                   struct sum sum)
{
    struct rule_value value = sum.base == search->set->stack_pointer ? way->sp
                              : sum.base == FRAME_POINTER            ? way->fp
                                                                     : (struct rule_value){0};
    if (sum.index != NO_REGISTER || value.is_stored || sum.constant < -FARTHEST ||
        sum.constant > FARTHEST || abs(value.offset) > FARTHEST)
        return (struct rule_value){0};
    value.offset += (int32_t)sum.constant;
    return value;
}

static void apply(const struct search *search, const struct effect *effect, struct way *way)
{
    struct rule_value value = {0};
    if (effect->kind != EFFECT_EITHER && effect->kind != EFFECT_MASK &&
        effect->size == POINTER_SIZE)
        value = sum_value(search, way, effect->sum);
    if (effect->kind == EFFECT_STORE) {
        if (effect->reg == FRAME_POINTER) {
            way->pushed_at = value;
            way->pushed = way->fp;
        }
        return;
    }
    if (effect->kind == EFFECT_LOAD) {
        bool is_pushed = value.base == way->pushed_at.base && value.offset == way->pushed_at.offset;
        value.is_stored = true;
        value = is_pushed ? way->pushed : value;
    }
    if (effect->reg == search->set->stack_pointer)
        way->sp = value;
    else if (effect->reg == FRAME_POINTER)
        way->fp = value;
}

static const uint8_t *decode(struct search *search, uint64_t ip, struct step *step)
{
    if (ip < search->code_start ||
        ip + LONGEST_INSTRUCTION > search->code_start + search->code_size) {
        search->code_start = ip;
        search->code_size = search->view->read_code(search->view, ip, search->code, WINDOW);
    }
    size_t at = ip - search->code_start;
    return search->set->decode(search->code + at, search->code_size - at, ip, step)
               ? search->code + at
               : NULL;
}

// A return, or a tail call through the table of a library's functions.
static bool leaves_function(const uint8_t *code, const struct step *step)
{
    static const uint8_t jump_by_slot[] = {0xff, 0x25};
    size_t length = sizeof(jump_by_slot) + sizeof(int32_t);
    if (step->flow == STEP_STOP)
        return code[step->length - 1] == RETURN;
    return step->length >= length &&
           !memcmp(code + step->length - length, jump_by_slot, sizeof(jump_by_slot));
}

// Returns whether the way ends in a return. The targets of branches are left for later.
static bool follow(struct search *search, struct way *way)
{
    while (search->visited.count < MOST_STEPS &&
           !map_slot(&search->visited, way->ip, 0)->number++) {
        struct step step = {0};
        const uint8_t *code = decode(search, way->ip, &step);
        if (!code)
            return false;
        if (step.flow == STEP_STOP || step.flow == STEP_INDIRECT_JUMP)
            return leaves_function(code, &step) && way->sp.base && !way->sp.is_stored;
        for (size_t i = 0; i < step.effect_count; i++)
            apply(search, &step.effects[i], way);
        if (step.clobbered >> FRAME_POINTER & 1)
            way->fp = (struct rule_value){0};
        if (step.clobbered >> search->set->stack_pointer & 1)
            way->sp = (struct rule_value){0};
        struct way taken = *way;
        taken.ip = step.target;
        if (step.flow == STEP_BRANCH)
            VECTOR_PUSH(&search->ways, taken);
        way->ip = step.flow == STEP_JUMP ? step.target : way->ip + step.length;
        // It may never return, so the ways without a call come first.
        if (step.flow == STEP_CALL) {
            VECTOR_PUSH(&search->after_calls, *way);
            return false;
        }
    }
    return false;
}

struct frame_rule epilogue_rule(struct target_view *view, uint64_t ip)
{
    struct search search = {.view = view, .set = instruction_set_find(EM_X86_64)};
    struct frame_rule rule = {.kind = RULE_UNUSABLE};
    VECTOR_PUSH(&search.ways, (struct way){ip, .sp.base = BASE_SP, .fp.base = BASE_FP});
    for (size_t calls = 0; search.set && (search.ways.count || calls < search.after_calls.count);) {
        struct way way = search.ways.count ? search.ways.items[--search.ways.count]
                                           : search.after_calls.items[calls++];
        if (follow(&search, &way)) {
            way.sp.offset += POINTER_SIZE;
            rule = (struct frame_rule){
                RULE_CALLED, way.sp, {BASE_CFA, true, .offset = -POINTER_SIZE}, way.fp};
            break;
        }
    }
    VECTOR_FREE(&search.ways);
    VECTOR_FREE(&search.after_calls);
    map_deinit(&search.visited);
    return rule;
}
