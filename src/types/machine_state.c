#include "types/machine_state.h"

void machine_state_init(struct machine_state *state)
{
    for (size_t reg = 0; reg < FRAME_REGISTER; reg++)
        state->registers[reg] = UNKNOWN_VALUE;
    state->registers[FRAME_REGISTER] = value_constant(VALUE_FRAME, 0);
    state->slot_count = 0;
}

bool machine_state_equals(const struct machine_state *a, const struct machine_state *b)
{
    bool equal = a->slot_count == b->slot_count;
    for (size_t reg = 0; equal && reg < GENERAL_REGISTERS; reg++)
        equal = value_equals(a->registers[reg], b->registers[reg]);
    for (size_t i = 0; equal && i < a->slot_count; i++)
        equal = a->slots[i].offset == b->slots[i].offset &&
                value_equals(a->slots[i].value, b->slots[i].value);
    return equal;
}

static struct value join(struct program *program, struct value a, struct value b)
{
    if (a.kind == VALUE_GLOBAL && b.kind == VALUE_POINTER)
        program_find_variable(program, &a);
    else if (b.kind == VALUE_GLOBAL && a.kind == VALUE_POINTER)
        program_find_variable(program, &b);
    return value_join(&program->table, a, b);
}

void machine_state_join(struct machine_state *state, const struct machine_state *other,
                        struct program *program)
{
    for (size_t reg = 0; reg < GENERAL_REGISTERS; reg++)
        if (!value_equals(state->registers[reg], other->registers[reg]))
            state->registers[reg] = join(program, state->registers[reg], other->registers[reg]);
    size_t kept = 0;
    for (size_t i = 0; i < state->slot_count; i++) {
        struct slot slot = state->slots[i];
        slot.value = join(program, slot.value, machine_state_load(other, slot.offset));
        if (value_is_address(slot.value))
            state->slots[kept++] = slot;
    }
    state->slot_count = kept;
}

struct value machine_state_load(const struct machine_state *state, int64_t offset)
{
    for (size_t i = 0; i < state->slot_count; i++)
        if (state->slots[i].offset == offset)
            return state->slots[i].value;
    return UNKNOWN_VALUE;
}

void machine_state_store(struct machine_state *state, int64_t offset, uint64_t size,
                         struct value value)
{
    size_t kept = 0;
    for (size_t i = 0; i < state->slot_count; i++)
        if (state->slots[i].offset + POINTER_SIZE <= offset ||
            state->slots[i].offset >= offset + (int64_t)size)
            state->slots[kept++] = state->slots[i];
    state->slot_count = kept;
    if (size != POINTER_SIZE || !value_is_address(value) || kept == MOST_SLOTS)
        return;
    for (; kept && state->slots[kept - 1].offset > offset; kept--)
        state->slots[kept] = state->slots[kept - 1];
    state->slots[kept] = (struct slot){offset, value};
    state->slot_count++;
}

struct value machine_state_sum(const struct machine_state *state, const struct program *program,
                               struct sum sum)
{
    struct value value =
        sum.base == NO_REGISTER ? value_constant(VALUE_NUMBER, 0) : state->registers[sum.base];
    if (sum.index != NO_REGISTER)
        value = value_sum(value, state->registers[sum.index], sum.scale);
    if (sum.is_address || (value.kind == VALUE_NUMBER && program_is_address(program, sum.constant)))
        return value_sum(value_plus(value_constant(VALUE_GLOBAL, 0), sum.constant), value, 1);
    return value_plus(value, sum.constant);
}
