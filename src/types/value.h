// What is known of the contents of a register or a stack slot, and the arithmetic on it.
#pragma once

#include "types/type_table.h"

enum value_kind {
    VALUE_NUMBER,   // or a pointer of which nothing is known
    VALUE_POINTER,  // counts from the start of an object of `type`
    VALUE_FRAME,    // counts from the function's canonical frame address
    VALUE_GLOBAL,   // an address in the file
    VALUE_CONFLICT, // pointers that disagree, or the distance between two that are unlike
};

// `offset` plus some multiple of `stride`.
struct value {
    struct type *type; // never an array
    int64_t offset;
    int32_t stride;
    // Numbers with the same symbol have the same multiple, so 8x - x is known to be 7x. 0 is none.
    uint32_t symbol : 24;
    uint32_t kind : 8;
};

#define UNKNOWN_VALUE ((struct value){.stride = 1})

static inline struct value value_constant(enum value_kind kind, int64_t offset)
{
    return (struct value){.kind = kind, .offset = offset};
}

static inline bool value_is_address(struct value value)
{
    return value.kind != VALUE_NUMBER && value.kind != VALUE_CONFLICT;
}

static inline bool value_is_exact(struct value value, enum value_kind kind)
{
    return value.kind == kind && !value.stride;
}

static inline bool value_equals(struct value a, struct value b)
{
    return a.type == b.type && a.offset == b.offset && a.stride == b.stride &&
           a.symbol == b.symbol && a.kind == b.kind;
}

// A pointer to this offset in an object, or in an element if it is an array. The type may be NULL.
struct value value_pointing(struct type *type, int64_t offset);

struct value value_plus(struct value value, int64_t constant);
// a + b * scale
struct value value_sum(struct value a, struct value b, int32_t scale);
struct value value_masked(struct value value, int64_t mask);

// What holds of both. Where they differ only by a distance, it keeps the offset of the first.
struct value value_join(struct type_table *table, struct value a, struct value b);
