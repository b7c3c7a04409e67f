#include "types/candidates.h"

enum {
    MOST_VIEWS = 12
};

// Ways to see one address.
struct views {
    struct value items[MOST_VIEWS];
    size_t count;
    bool has_overflowed;
};

static void add_view(struct views *views, struct value view)
{
    if (view.kind != VALUE_POINTER)
        return;
    for (size_t i = 0; i < views->count; i++)
        if (type_is_same(views->items[i].type, view.type) && views->items[i].offset == view.offset)
            return;
    if (views->count == MOST_VIEWS)
        views->has_overflowed = true;
    else
        views->items[views->count++] = view;
}

static void drop_bytes(struct views *views)
{
    size_t kept = 0;
    for (size_t i = 0; i < views->count; i++)
        if (!type_is_byte(views->items[i].type))
            views->items[kept++] = views->items[i];
    views->count = kept ?: views->count;
}

// The object that holds all the others, or else the part that all have in common.
static struct value choose(struct type_table *table, struct views *views)
{
    drop_bytes(views);
    for (int inward = 0; inward < 2 && !views->has_overflowed; inward++) {
        for (size_t i = 0; i < views->count; i++) {
            bool agrees = true;
            for (size_t j = 0; agrees && j < views->count; j++)
                agrees = i == j || pointer_encloses(table, views->items[inward ? j : i],
                                                    views->items[inward ? i : j]);
            if (agrees)
                return views->items[i];
        }
    }
    return views->count ? (struct value){.kind = VALUE_CONFLICT, .stride = 1} : UNKNOWN_VALUE;
}

// A declared type beats a derived one, unless that only tells more: what lies around the object,
// or that the code steps through an array of them.
static struct value reconcile(struct type_table *table, struct value derived, struct value declared)
{
    if (derived.kind != VALUE_POINTER || declared.kind != VALUE_POINTER)
        return declared.kind == VALUE_NUMBER ? derived : declared;
    if (type_is_same(derived.type, declared.type)) {
        struct value both = value_join(table, declared, derived);
        return declared.type->size && both.stride % (int64_t)declared.type->size == 0 ? both
                                                                                      : declared;
    }
    bool is_inside = !derived.stride && (uint64_t)derived.offset < derived.type->size;
    if (pointer_encloses(table, derived, declared) || (type_is_byte(declared.type) && is_inside))
        return derived;
    return declared;
}

static struct value view_of(const struct declaration *declaration)
{
    return value_pointing(declaration->type, declaration->offset);
}

void moment_apply_declarations(const struct moment *moment)
{
    struct type_table *table = &moment->program->table;
    for (size_t i = 0; i < moment->declared_count;) {
        uint8_t reg = moment->declared[i]->reg;
        struct views views = {0};
        for (; i < moment->declared_count && moment->declared[i]->reg == reg; i++)
            if (!moment->declared[i]->size)
                add_view(&views, view_of(moment->declared[i]));
        struct value *value = &moment->state->registers[reg];
        if (!views.count || value_is_exact(*value, VALUE_FRAME) ||
            reg == moment->program->set->stack_pointer)
            continue;
        if (value->kind == VALUE_GLOBAL)
            program_find_variable(moment->program, value);
        *value = reconcile(table, *value, choose(table, &views));
    }
}

static void add_frame_variables(const struct moment *moment, struct value address, uint64_t size,
                                struct views *views)
{
    for (size_t i = 0; i < moment->declared_count; i++) {
        const struct declaration *variable = moment->declared[i];
        struct value base = moment->state->registers[variable->reg];
        uint64_t within = (uint64_t)(address.offset - base.offset - variable->displacement);
        if (value_is_exact(base, VALUE_FRAME) && within < variable->size &&
            size <= variable->size - within && (uint64_t)llabs(address.stride) < variable->size)
            add_view(views,
                     value_sum(view_of(variable),
                               (struct value){.offset = (int64_t)within, .stride = address.stride},
                               1));
    }
}

// The address again, for each type that one of its registers is declared to point to.
static void add_declared(const struct moment *moment, struct sum address, struct views *views)
{
    for (size_t i = 0; i < moment->declared_count; i++) {
        const struct declaration *pointer = moment->declared[i];
        if (pointer->size ||
            (pointer->reg != address.base && (pointer->reg != address.index || address.scale != 1)))
            continue;
        struct value *reg = &moment->state->registers[pointer->reg], derived = *reg;
        *reg = view_of(pointer);
        add_view(views, machine_state_sum(moment->state, moment->program, address));
        *reg = derived;
    }
}

static enum untyped why_unknown(struct value address)
{
    static const enum untyped causes[] = {
        [VALUE_NUMBER] = UNTYPED_UNDECLARED, [VALUE_POINTER] = UNTYPED_CAST,
        [VALUE_FRAME] = UNTYPED_TEMPORARY,   [VALUE_GLOBAL] = UNTYPED_CONSTANT,
        [VALUE_CONFLICT] = UNTYPED_CONFLICT,
    };
    return causes[address.kind];
}

enum untyped moment_find_object(const struct moment *moment, struct access access,
                                struct value *object, struct member_path *path)
{
    struct type_table *table = &moment->program->table;
    struct value address = machine_state_sum(moment->state, moment->program, access.address);
    struct views views = {0};
    if (address.kind == VALUE_GLOBAL)
        program_find_variable(moment->program, &address);
    add_view(&views, address);
    if (address.kind == VALUE_FRAME)
        add_frame_variables(moment, address, access.size, &views);
    else
        add_declared(moment, access.address, &views);
    size_t fitting = 0;
    for (size_t i = 0; i < views.count; i++)
        if (member_path_find(table, views.items[i], access.size, access.kind == ACCESS_FLOAT, path))
            views.items[fitting++] = views.items[i];
    if (!fitting)
        return why_unknown(address);
    bool is_only = views.count == 1;
    views.count = fitting;
    *object = choose(table, &views);
    if (object->kind != VALUE_POINTER)
        return UNTYPED_CONFLICT;
    if (!is_only)
        member_path_find(table, *object, access.size, access.kind == ACCESS_FLOAT, path);
    return UNTYPED_NONE;
}

// Several pointers of different types may have one slot as their place.
static struct value load_from_frame(const struct moment *moment, struct value address)
{
    struct type_table *table = &moment->program->table;
    struct views variables = {0}, targets = {0};
    struct member_path path;
    add_frame_variables(moment, address, POINTER_SIZE, &variables);
    for (size_t i = 0; i < variables.count; i++)
        if (member_path_find(table, variables.items[i], POINTER_SIZE, false, &path) && path.pointer)
            add_view(&targets, value_pointing(type_target(table, path.pointer), 0));
    struct value stored =
        address.stride ? UNKNOWN_VALUE : machine_state_load(moment->state, address.offset);
    return reconcile(table, stored, choose(table, &targets));
}

struct value moment_load(const struct moment *moment, struct sum address)
{
    struct value object = machine_state_sum(moment->state, moment->program, address);
    if (object.kind == VALUE_FRAME)
        return load_from_frame(moment, object);
    const union map_value *variable =
        value_is_exact(object, VALUE_GLOBAL)
            ? map_find(&moment->program->got, (uint64_t)object.offset, 0)
            : NULL;
    if (variable)
        return value_plus(value_constant(VALUE_GLOBAL, 0), (int64_t)variable->number);
    struct member_path path;
    path.pointer = NULL;
    if (moment_find_object(moment, (struct access){ACCESS_PLAIN, POINTER_SIZE, address}, &object,
                           &path) ||
        !path.pointer)
        return UNKNOWN_VALUE;
    return value_pointing(type_target(&moment->program->table, path.pointer), 0);
}
