#include "types/value.h"

#include "types/member_path.h"

// Offsets stay far from overflow.
#define FARTHEST (INT64_C(1) << 48)
#define CONFLICT ((struct value){.kind = VALUE_CONFLICT, .stride = 1})

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return llabs(a);
}

static struct value with(struct value value, int64_t offset, int64_t stride)
{
    if (llabs(offset) > FARTHEST || llabs(stride) > INT32_MAX)
        return UNKNOWN_VALUE;
    value.offset = offset;
    value.stride = (int32_t)stride;
    value.symbol = stride ? value.symbol : 0;
    return value;
}

struct value value_pointing(struct type *type, int64_t offset)
{
    if (!type || offset < -FARTHEST || offset > FARTHEST)
        return UNKNOWN_VALUE;
    bool is_array = type->kind == TYPE_ARRAY;
    return with((struct value){.kind = VALUE_POINTER, .type = is_array ? type->target : type},
                offset, is_array ? (int64_t)type->target->size : 0);
}

struct value value_plus(struct value value, int64_t constant)
{
    if (value.kind == VALUE_CONFLICT)
        return value;
    return constant < -FARTHEST || constant > FARTHEST
               ? UNKNOWN_VALUE
               : with(value, value.offset + constant, value.stride);
}

static struct value scaled(struct value number, int32_t scale)
{
    if (llabs(number.offset) > INT32_MAX)
        number = UNKNOWN_VALUE;
    return with(number, number.offset * scale, (int64_t)number.stride * scale);
}

// Compilers reach a second array by adding its distance from the first, so a distance must not
// pass for an index.
static struct value difference(struct value a, struct value b)
{
    if (a.kind != VALUE_POINTER || b.kind != VALUE_POINTER || !type_is_same(a.type, b.type))
        return CONFLICT;
    return with(UNKNOWN_VALUE, a.offset - b.offset,
                common_divisor(common_divisor(a.stride, b.stride), (int64_t)a.type->size) ?: 1);
}

struct value value_sum(struct value a, struct value b, int32_t scale)
{
    if (scale == -1 && b.kind != VALUE_NUMBER)
        return difference(a, b);
    if (scale != 1)
        b = scaled(b.kind == VALUE_NUMBER ? b : UNKNOWN_VALUE, scale);
    if (a.kind == VALUE_CONFLICT || b.kind == VALUE_CONFLICT ||
        (value_is_address(a) && value_is_address(b)))
        return CONFLICT;
    if (a.symbol && a.symbol == b.symbol)
        return with(a, a.offset + b.offset, (int64_t)a.stride + b.stride);
    struct value sum = value_is_address(b) ? b : a;
    if (sum.kind == VALUE_NUMBER && !(a.stride && b.stride))
        return with(a.stride ? a : b, a.offset + b.offset, a.stride ?: b.stride);
    sum.symbol = 0;
    return with(sum, a.offset + b.offset, common_divisor(a.stride, b.stride));
}

struct value value_masked(struct value value, int64_t mask)
{
    // An aligned frame is at no known distance from the caller's: put it out of that one's way.
    if (value_is_exact(value, VALUE_FRAME) && mask < 0)
        return value_plus(value, -(INT64_C(1) << 32));
    return (int32_t)mask ? with(UNKNOWN_VALUE, 0, INT64_C(1) << __builtin_ctz((uint32_t)mask))
                         : UNKNOWN_VALUE;
}

static struct value either_offset(struct value a, struct value b)
{
    a.symbol = 0;
    return with(a, a.offset,
                common_divisor(common_divisor(a.stride, b.stride), a.offset - b.offset));
}

static bool is_null(struct value value)
{
    return value_is_exact(value, VALUE_NUMBER) && !value.offset;
}

struct value value_join(struct type_table *table, struct value a, struct value b)
{
    if (value_equals(a, b) || (is_null(b) && a.kind != VALUE_NUMBER))
        return a;
    if (is_null(a) && b.kind != VALUE_NUMBER)
        return b;
    if (a.kind != b.kind)
        return a.kind == VALUE_NUMBER || b.kind == VALUE_NUMBER ? UNKNOWN_VALUE : CONFLICT;
    if (a.kind != VALUE_POINTER || type_is_same(a.type, b.type))
        return either_offset(a, b);
    return pointer_encloses(table, a, b) ? b : pointer_encloses(table, b, a) ? a : CONFLICT;
}
