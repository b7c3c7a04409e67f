// A growable run of bytes, the writing counterpart of a cursor. All zeros is an empty buffer.
#pragma once

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/util.h"

#define AUTO_BUFFER AUTO(buffer_deinit)

struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

void buffer_deinit(struct buffer *buffer);
// Returns room for `extra` bytes at the end. The caller adds what it used to `size`.
uint8_t *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
// The contents as a string, valid until the buffer next changes.
char *buffer_text(struct buffer *buffer);

// Inline, since most calls add a constant of a byte or two.
static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!size)
        return;
    bool fits = buffer->bytes && buffer->capacity - buffer->size >= size;
    __builtin_memcpy(fits ? buffer->bytes + buffer->size : buffer_reserve(buffer, size), bytes,
                     size);
    buffer->size += size;
}

enum {
    LONGEST_VARINT = 10
};

// Seven bits a byte, the lowest first. Returns the end.
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline void varint_append(struct buffer *out, uint64_t value)
{
    uint8_t *end = varint_put(buffer_reserve(out, LONGEST_VARINT), value);
    out->size = (size_t)(end - out->bytes);
}
