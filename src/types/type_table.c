#include "types/type_table.h"

#include "pagesnoop/symbols/demangle.h"
#include "pagesnoop/types/instruction_set.h"

#include <string.h>

#define LARGEST_TYPE (UINT64_C(1) << 40)

enum {
    MOST_CHILDREN = 1 << 16
};

static struct type *resolve(struct type_table *table, Dwarf_Die *start, unsigned depth);

static bool tag_is_qualifier(int tag)
{
    return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type || tag == DW_TAG_restrict_type ||
           tag == DW_TAG_atomic_type;
}

static uint64_t element_count(Dwarf_Die *array)
{
    uint64_t count = 1;
    Dwarf_Sword first_index = 0;
    dwarf_default_lower_bound(die_language(array), &first_index);
    Dwarf_Die range;
    int status = dwarf_child(array, &range);
    for (int dimension = 0; !status && dimension < DEEPEST_NESTING;
         dimension++, status = dwarf_siblingof(&range, &range)) {
        uint64_t lower = die_number(&range, DW_AT_lower_bound, first_index);
        uint64_t length = die_number(&range, DW_AT_count,
                                     die_number(&range, DW_AT_upper_bound, lower - 1) + 1 - lower);
        if (__builtin_mul_overflow(count, length, &count))
            return 0;
    }
    return count;
}

static bool read_array(struct type_table *table, struct type *array, unsigned depth)
{
    Dwarf_Die die;
    struct type *element =
        die_reference(&array->die, DW_AT_type, &die) ? resolve(table, &die, depth + 1) : NULL;
    if (!element)
        return false;
    if (__builtin_mul_overflow(element->size, element_count(&array->die), &array->size) ||
        array->size > LARGEST_TYPE)
        array->size = 0;
    array->target = element->kind == TYPE_ARRAY ? element->target : element;
    return array->target->size;
}

// Fortran reaches an allocatable array through a descriptor, of which we know only that pointer.
static bool starts_with_pointer(Dwarf_Die *array)
{
    Dwarf_Attribute attribute;
    Dwarf_Block location;
    return !dwarf_formblock(dwarf_attr(array, DW_AT_data_location, &attribute), &location) &&
           location.length == 2 && location.data[0] == DW_OP_push_object_address &&
           location.data[1] == DW_OP_deref;
}

static uint64_t identity_of(struct type *type)
{
    const char *name = die_name(&type->written);
    return name ? hash_bytes(name, strnlen(name, LONGEST_NAME))
                : die_number(&type->die, DW_AT_decl_line, (uintptr_t)type->die.addr);
}

static bool read_type(struct type_table *table, struct type *type, unsigned depth)
{
    int tag = dwarf_tag(&type->die);
    type->size = die_number(&type->die, DW_AT_byte_size, 0);
    switch (tag) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type: {
        uint64_t encoding = die_number(&type->die, DW_AT_encoding, 0);
        type->kind = encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? TYPE_FLOAT
                                                                                  : TYPE_INTEGER;
        return type->size && type->size <= LARGEST_TYPE;
    }
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        type->kind = TYPE_POINTER;
        type->size = POINTER_SIZE;
        return true;
    case DW_TAG_array_type:
        if (dwarf_hasattr(&type->die, DW_AT_data_location)) {
            type->kind = TYPE_POINTER;
            type->size = POINTER_SIZE;
            return starts_with_pointer(&type->die);
        }
        type->kind = TYPE_ARRAY;
        return read_array(table, type, depth);
    default:
        type->kind = tag == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT;
        type->identity = identity_of(type);
        return tag_is_aggregate(tag) && dwarf_hasattr(&type->die, DW_AT_byte_size) &&
               type->size <= LARGEST_TYPE;
    }
}

static struct type *intern(struct type_table *table, struct type type, unsigned depth)
{
    uintptr_t key = (uintptr_t)type.die.addr, subkey = (uintptr_t)type.written.addr;
    struct type *known = map_pointer(&table->types, key, subkey);
    if (known || !read_type(table, &type, depth))
        return known;
    union map_value *slot = map_slot(&table->types, key, subkey);
    return slot->pointer = slot->pointer ?: xmemdup(&type, sizeof(type));
}

// Goes through typedefs and qualifiers. A struct keeps the last typedef if it has no other name,
// and anything else the first.
static struct type *resolve_anew(struct type_table *table, Dwarf_Die *start, unsigned depth)
{
    Dwarf_Die die = *start, first = {0}, last = {0};
    int tag;
    for (; (tag = dwarf_tag(&die)) == DW_TAG_typedef || tag_is_qualifier(tag); depth++) {
        if (tag == DW_TAG_typedef) {
            first = first.addr ? first : die;
            last = die;
        }
        if (depth >= DEEPEST_NESTING || !die_reference(&die, DW_AT_type, &die))
            return NULL;
    }
    if (dwarf_hasattr(&die, DW_AT_signature) && !die_reference(&die, DW_AT_signature, &die))
        return NULL;
    if (!tag_is_aggregate(tag))
        return intern(table, (struct type){.die = die, .written = first.addr ? first : die}, depth);
    if (!dwarf_hasattr(&die, DW_AT_byte_size)) {
        Dwarf_Die *definition = unit_index_definition(table->index, &die);
        if (!definition)
            return NULL;
        die = *definition;
    }
    return intern(table,
                  (struct type){.die = die, .written = last.addr && !die_name(&die) ? last : die},
                  depth);
}

static struct type *resolve(struct type_table *table, Dwarf_Die *start, unsigned depth)
{
    union map_value *known = map_find(&table->typed, (uintptr_t)start->addr, 0);
    if (known)
        return known->pointer;
    struct type *type = depth < DEEPEST_NESTING ? resolve_anew(table, start, depth) : NULL;
    return map_slot(&table->typed, (uintptr_t)start->addr, 0)->pointer = type;
}

struct type *type_of(struct type_table *table, Dwarf_Die *die)
{
    Dwarf_Die type;
    return die_reference(die, DW_AT_type, &type) ? resolve(table, &type, 0) : NULL;
}

struct type *type_target(struct type_table *table, struct type *pointer)
{
    if (!pointer->is_read)
        pointer->target = type_of(table, &pointer->die);
    pointer->is_read = true;
    return pointer->target;
}

// False for a virtual base, whose place depends on the object.
static bool read_offset(Dwarf_Die *die, uint64_t *offset)
{
    Dwarf_Attribute location;
    Dwarf_Op *operations;
    size_t count;
    *offset = 0;
    if (!dwarf_attr(die, DW_AT_data_member_location, &location) ||
        !dwarf_formudata(&location, offset))
        return true;
    if (dwarf_getlocation(&location, &operations, &count) || count != 1 ||
        operations->atom != DW_OP_plus_uconst)
        return false;
    *offset = operations->number;
    return true;
}

static void place_bit_field(Dwarf_Die *die, struct type_member *member)
{
    uint64_t bit = 8 * member->offset + die_number(die, DW_AT_data_bit_offset, 0);
    // Before DWARF 5, bits count from the top of a unit of storage.
    if (dwarf_hasattr(die, DW_AT_bit_offset))
        bit += 8 * die_number(die, DW_AT_byte_size, member->size) -
               die_number(die, DW_AT_bit_offset, 0) - member->bits;
    member->offset = bit / 8;
    member->first_bit = bit % 8;
    member->size = (member->first_bit + member->bits + 7U) / 8;
}

struct member_reading {
    struct type_table *table;
    struct type *aggregate;
    unsigned children;
};

static bool read_member(void *context, Dwarf_Die *die, unsigned depth)
{
    struct member_reading *in = context;
    int tag = dwarf_tag(die);
    budget_spend(&in->table->budget, 1);
    if (++in->children > MOST_CHILDREN)
        return false;
    if (tag == DW_TAG_variant_part)
        in->aggregate->kind = TYPE_UNION;
    if (tag != DW_TAG_member && tag != DW_TAG_inheritance)
        return tag == DW_TAG_variant_part || tag == DW_TAG_variant;
    struct type_member member = {.name = die_name(die),
                                 .is_base = tag == DW_TAG_inheritance,
                                 .bits = die_number(die, DW_AT_bit_size, 0)};
    if (dwarf_hasattr(die, DW_AT_declaration) || !read_offset(die, &member.offset) ||
        !(member.type = type_of(in->table, die)))
        return false;
    if (depth == 2 && !member.name)
        member.name = "discriminant";
    member.size = member.type->size;
    if (member.bits)
        place_bit_field(die, &member);
    uint64_t size = in->aggregate->size;
    if (member.offset <= size && member.size <= size - member.offset)
        VECTOR_PUSH(&in->aggregate->members, member);
    return false;
}

// Members that overlap stay in the order of the source.
static void sort_members(type_member_list *members, struct budget *budget)
{
    for (size_t i = 1; i < members->count; i++) {
        struct type_member member = members->items[i];
        size_t at = i;
        for (; at && members->items[at - 1].offset > member.offset && budget_spend(budget, 1); at--)
            members->items[at] = members->items[at - 1];
        members->items[at] = member;
    }
}

const type_member_list *type_members(struct type_table *table, struct type *aggregate)
{
    if (!aggregate->is_read) {
        aggregate->is_read = true;
        die_walk(&aggregate->die, read_member, &(struct member_reading){table, aggregate, 0});
        sort_members(&aggregate->members, &table->budget);
    }
    return &aggregate->members;
}

void type_table_deinit(struct type_table *table)
{
    MAP_FOR_EACH(entry, &table->types)
        VECTOR_FREE(&((struct type *)entry->value.pointer)->members);
    map_free_all(&table->types);
    map_deinit(&table->typed);
}
