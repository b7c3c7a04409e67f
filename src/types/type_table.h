// The program's types, without typedefs and qualifiers. Each is read when it is first needed.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "types/unit_index.h"

enum type_kind {
    TYPE_INTEGER,
    TYPE_FLOAT,
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_STRUCT,
    TYPE_UNION, // or the variants of a Rust enum
};

struct type_member {
    const char *name; // NULL if it is anonymous or a base class
    struct type *type;
    uint64_t offset, size;   // of the bytes that it touches
    uint8_t first_bit, bits; // of a bit-field
    bool is_base;
};

typedef VECTOR(struct type_member) type_member_list;

// void, functions and types that are damaged or nowhere defined are all a null pointer.
struct type {
    enum type_kind kind;
    uint64_t size;     // 0 for an array of unknown length
    uint64_t identity; // equal for one struct as different units describe it
    Dwarf_Die die;
    Dwarf_Die written;        // the typedef that may name it, or else `die`
    bool is_read;             // a pointer's target, or the members
    struct type *target;      // or an array's innermost element
    type_member_list members; // by offset
};

struct type_table {
    struct unit_index *index;
    struct budget budget;
    struct map types; // by the addresses of `die` and `written`
    struct map typed; // an entry's address to what it comes to
};

void type_table_deinit(struct type_table *table);

// The type of a variable, a member or a function's result.
struct type *type_of(struct type_table *table, Dwarf_Die *die);

struct type *type_target(struct type_table *table, struct type *pointer);
const type_member_list *type_members(struct type_table *table, struct type *aggregate);

static inline bool type_is_aggregate(const struct type *type)
{
    return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

// Programs read anything through a pointer to bytes.
static inline bool type_is_byte(const struct type *type)
{
    return type->kind == TYPE_INTEGER && type->size == 1;
}

// Numbers of one size count as the same, and so do all pointers.
static inline bool type_is_same(const struct type *a, const struct type *b)
{
    return (a->kind == b->kind || type_is_aggregate(a)) && a->size == b->size &&
           a->identity == b->identity;
}
