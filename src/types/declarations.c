#include "types/declarations.h"

#include "types/member_path.h"

// Besides the time, an entry costs memory.
enum {
    DECLARATION_COST = 64
};

struct reading {
    struct declarations *declarations;
    struct type_table *table;
    struct sum frame_base;
    Dwarf_Die scopes[DEEPEST_NESTING + 1];
};

// One piece of a variable, over one range of code.
struct piece {
    uint64_t start, end;
    struct type *type;
    uint64_t offset, size;
};

static void declare(struct reading *in, const struct piece *piece, struct declaration declaration)
{
    declaration.start = piece->start;
    declaration.end = piece->end;
    if (declaration.type && budget_spend(&in->table->budget, DECLARATION_COST))
        VECTOR_PUSH(&in->declarations->all, declaration);
}

// An iterator, a slice or a smart pointer keeps its pointer in a member.
static struct type *target_of(struct type_table *table, const struct piece *piece)
{
    struct member_path path;
    struct value part = value_pointing(piece->type, (int64_t)piece->offset);
    bool is_pointer = piece->size == POINTER_SIZE && part.kind == VALUE_POINTER &&
                      member_path_find(table, part, POINTER_SIZE, false, &path) && path.pointer;
    return is_pointer ? type_target(table, path.pointer) : NULL;
}

static uint8_t named_register(const Dwarf_Op *operation)
{
    return operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31
               ? operation->atom - DW_OP_reg0
               : NO_REGISTER;
}

static struct sum register_plus_offset(struct sum frame_base, const Dwarf_Op *operation)
{
    int32_t offset = (int32_t)operation->number;
    if (offset == (int64_t)operation->number && operation->atom >= DW_OP_breg0 &&
        operation->atom <= DW_OP_breg31)
        return sum_of(operation->atom - DW_OP_breg0, offset);
    if (offset == (int64_t)operation->number && operation->atom == DW_OP_fbreg)
        return sum_of(frame_base.base, frame_base.constant + offset);
    return sum_of(
        operation->atom == DW_OP_call_frame_cfa ? FRAME_REGISTER : named_register(operation), 0);
}

static void read_piece(struct reading *in, const struct piece *piece, const Dwarf_Op *operations,
                       size_t count)
{
    struct sum sum =
        count ? register_plus_offset(in->frame_base, operations) : sum_of(NO_REGISTER, 0);
    if (sum.base == NO_REGISTER)
        return;
    if ((count == 2 && operations[1].atom == DW_OP_stack_value) ||
        (count == 1 && named_register(operations) != NO_REGISTER)) {
        if (sum.base != FRAME_REGISTER)
            declare(in, piece,
                    (struct declaration){.reg = sum.base,
                                         .type = target_of(in->table, piece),
                                         .offset = -sum.constant});
    } else if (count == 1) {
        declare(in, piece,
                (struct declaration){.reg = sum.base,
                                     .displacement = sum.constant,
                                     .size = piece->size,
                                     .type = piece->type,
                                     .offset = (int64_t)piece->offset});
        // gcc also places a number wherever a copy of it happens to be, which says nothing of the
        // object around that.
        if (operations->atom != DW_OP_fbreg && piece->size == piece->type->size &&
            piece->size > POINTER_SIZE)
            declare(in, piece,
                    (struct declaration){
                        .reg = sum.base, .type = piece->type, .offset = -sum.constant});
    }
}

static void read_expression(struct reading *in, struct piece whole, const Dwarf_Op *operations,
                            size_t count)
{
    struct piece piece = whole;
    size_t first = 0;
    budget_spend(&in->table->budget, 1 + count);
    for (size_t i = 0; i < count; i++) {
        if (operations[i].atom == DW_OP_bit_piece)
            return;
        if (operations[i].atom != DW_OP_piece)
            continue;
        piece.size = operations[i].number;
        if (!piece.size || piece.size > whole.size - piece.offset)
            return;
        read_piece(in, &piece, operations + first, i - first);
        piece.offset += piece.size;
        first = i + 1;
    }
    if (!first && whole.size)
        read_piece(in, &whole, operations, count);
}

static void read_variable(struct reading *in, Dwarf_Die *variable, Dwarf_Die *scope)
{
    Dwarf_Attribute location;
    struct piece whole = {0};
    if (!dwarf_attr(variable, DW_AT_location, &location) ||
        !(whole.type = type_of(in->table, variable)))
        return;
    whole.size = whole.type->size;
    Dwarf_Addr base, scope_base;
    Dwarf_Op *operations;
    size_t count;
    for (ptrdiff_t at = 0; in->table->budget.left &&
                           (at = dwarf_getlocations(&location, at, &base, &whole.start, &whole.end,
                                                    &operations, &count)) > 0;) {
        if (whole.end != (Dwarf_Addr)-1) {
            read_expression(in, whole, operations, count);
            continue;
        }
        // A single location holds throughout the variable's scope.
        for (ptrdiff_t range = 0;
             in->table->budget.left &&
             (range = dwarf_ranges(scope, range, &scope_base, &whole.start, &whole.end)) > 0;)
            read_expression(in, whole, operations, count);
    }
}

static void read_call(struct declarations *declarations, Dwarf_Die *call, bool is_standard)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr return_address;
    Dwarf_Die callee;
    if (dwarf_formaddr(
            dwarf_attr(call, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc, &attribute),
            &return_address) ||
        !die_reference(call, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin, &callee))
        return;
    VECTOR_PUSH(&declarations->callee_dies, callee);
    map_slot(&declarations->callees, return_address, 0)->number = declarations->callee_dies.count;
}

// After link-time optimisation, the types and variables that code uses are in the unit it came
// from.
static void index_origin(struct type_table *table, Dwarf_Die *code)
{
    Dwarf_Die origin;
    if (die_reference(code, DW_AT_abstract_origin, &origin))
        unit_index_add(table->index, &origin);
}

static bool read_entry(void *context, Dwarf_Die *die, unsigned depth)
{
    struct reading *in = context;
    int tag = dwarf_tag(die);
    if (!budget_spend(&in->table->budget, 4))
        return false;
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
        read_variable(in, die, &in->scopes[depth - 1]);
    else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
        read_call(in->declarations, die, tag == DW_TAG_call_site);
    else if (tag == DW_TAG_inlined_subroutine)
        index_origin(in->table, die);
    in->scopes[depth] = tag == DW_TAG_GNU_formal_parameter_pack ? in->scopes[depth - 1] : *die;
    return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
           tag == DW_TAG_GNU_formal_parameter_pack;
}

static struct sum read_frame_base(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    struct sum none = sum_of(NO_REGISTER, 0);
    if (!dwarf_attr(function, DW_AT_frame_base, &attribute) ||
        dwarf_getlocation(&attribute, &operations, &count) || count != 1)
        return none;
    return register_plus_offset(none, operations);
}

static int compare_claims(const struct declaration *a, const struct declaration *b)
{
    return COMPARE(a->reg, b->reg) ?: COMPARE(a->size, b->size) ?: COMPARE(a->displacement, b->displacement)
           ?: COMPARE(a->offset, b->offset) ?: COMPARE((uintptr_t)a->type->written.addr, (uintptr_t)b->type->written.addr);
}

DEFINE_ORDER(by_claim, struct declaration, compare_claims(a, b) ?: COMPARE(a->start, b->start) ?: COMPARE(b->end, a->end))

// Each level of inlining declares the same pointer again.
static void merge_repeats(struct declarations *declarations)
{
    VECTOR_SORT(&declarations->all, by_claim);
    struct declaration *last = NULL;
    VECTOR_FOR_EACH(next, &declarations->all) {
        if (last && !compare_claims(last, next) && next->start < last->end)
            last->end = max_u64(last->end, next->end);
        else
            *(last = last ? last + 1 : declarations->all.items) = *next;
    }
    declarations->all.count = last ? (size_t)(last + 1 - declarations->all.items) : 0;
}

void declarations_read(struct declarations *declarations, struct type_table *table,
                       Dwarf_Die *function)
{
    struct reading reading = {declarations, table, read_frame_base(function), {*function}};
    index_origin(table, function);
    die_walk(function, read_entry, &reading);
    merge_repeats(declarations);
}

void declarations_deinit(struct declarations *declarations)
{
    VECTOR_FREE(&declarations->all);
    VECTOR_FREE(&declarations->callee_dies);
    map_deinit(&declarations->callees);
}

Dwarf_Die *declarations_callee(const struct declarations *declarations, uint64_t return_address)
{
    const union map_value *number = map_find(&declarations->callees, return_address, 0);
    return number ? &declarations->callee_dies.items[number->number - 1] : NULL;
}
