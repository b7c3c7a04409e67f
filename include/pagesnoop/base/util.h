// Small macros and arithmetic that every folder uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))
#define MUST_CHECK __attribute__((warn_unused_result))

// -1, 0 or 1. Chain them with ?: for an order by several members.
#define COMPARE(x, y) (((x) > (y)) - ((x) < (y)))
// Defines a function for qsort from an expression in `a` and `b`, which point to items of `type`.
#define DEFINE_ORDER(name, type, ...)                    \
    static int name(const void *left, const void *right) \
    {                                                    \
        const __typeof__(type) *a = left, *b = right;    \
        return __VA_ARGS__;                              \
    }

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

// A measurement that may be missing, for where 0 is a real value.
struct optional {
    bool known;
    uint64_t value;
};

static inline struct optional optional_of(uint64_t value)
{
    return (struct optional){.known = true, .value = value};
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

// `size` is at least 1.
static inline bool is_all_zeros(const char *bytes, size_t size)
{
    return !*bytes && !memcmp(bytes, bytes + 1, size - 1);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

// For figures worked out from a file, which may be anything: a cast is undefined out of range.
static inline uint64_t saturate_u64(double value)
{
    return value >= 0x1p64 ? UINT64_MAX : value > 0 ? (uint64_t)value : 0;
}

static inline bool is_power_of_two(uint64_t value)
{
    return value && !(value & (value - 1));
}

// Rounds down; 0 gives 0.
static inline unsigned log2_u64(uint64_t value)
{
    return value ? 63U - (unsigned)__builtin_clzll(value) : 0;
}

static inline uint64_t align_down(uint64_t value, uint64_t power_of_two)
{
    return value & ~(power_of_two - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t power_of_two)
{
    return align_down(value + power_of_two - 1, power_of_two);
}
