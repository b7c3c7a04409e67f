// Bounded reading of outside bytes. A read past the end yields zeros and sets `failed`, which
// stays set: read a whole structure, then check once.
#pragma once

#include "pagesnoop/base/util.h"

#include <string.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.next = bytes, .left = size};
}

static inline void cursor_fail(struct cursor *in)
{
    in->failed = true;
    in->left = 0;
}

// Returns the next `size` bytes, which need not be aligned, or NULL.
static inline const uint8_t *cursor_take(struct cursor *in, uint64_t size)
{
    if (size > in->left || !in->next) {
        if (size)
            cursor_fail(in);
        return NULL;
    }
    const uint8_t *taken = in->next;
    in->next += size;
    in->left -= size;
    return taken;
}

// Splits the next `size` bytes off as a cursor of their own.
static inline struct cursor cursor_slice(struct cursor *in, uint64_t size)
{
    const uint8_t *bytes = cursor_take(in, size);
    return (struct cursor){.next = bytes, .left = bytes ? size : 0, .failed = in->failed};
}

static inline void cursor_read(struct cursor *in, void *out, size_t size)
{
    const uint8_t *bytes = cursor_take(in, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

// Integers are in this machine's byte order.
#define DEFINE_CURSOR_INTEGER(bits)                                \
    static inline uint##bits##_t cursor_u##bits(struct cursor *in) \
    {                                                              \
        uint##bits##_t value;                                      \
        cursor_read(in, &value, sizeof(value));                    \
        return value;                                              \
    }
DEFINE_CURSOR_INTEGER(8)
DEFINE_CURSOR_INTEGER(16)
DEFINE_CURSOR_INTEGER(32)
DEFINE_CURSOR_INTEGER(64)

// Returns a NUL-terminated string in place, or "" if no NUL is left.
static inline const char *cursor_string(struct cursor *in)
{
    const uint8_t *nul = in->left ? memchr(in->next, 0, in->left) : NULL;
    if (!nul) {
        cursor_fail(in);
        return "";
    }
    const char *text = (const char *)in->next;
    cursor_take(in, (size_t)(nul - in->next) + 1);
    return text;
}
