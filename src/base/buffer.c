#include "pagesnoop/base/buffer.h"

#include "pagesnoop/base/vector.h"

#include <string.h>

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->bytes || buffer->capacity - buffer->size < extra)
        buffer->bytes = vector_grow(buffer->bytes, &buffer->capacity, buffer->size + extra, 1);
    return buffer->bytes + buffer->size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    buffer_append(buffer, text, strlen(text));
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = 0;
    return (char *)buffer->bytes;
}
