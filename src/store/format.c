#include "store/format.h"

#include <endian.h>
#include <inttypes.h>
#include <libdeflate.h>

void sized_append(struct buffer *out, const void *bytes, size_t size)
{
    varint_append(out, size);
    buffer_append(out, bytes, size);
}

struct cursor cursor_sized(struct cursor *in)
{
    return cursor_slice(in, cursor_varint(in));
}

static void le32_append(struct buffer *out, uint32_t value)
{
    uint32_t stored = htole32(value);
    buffer_append(out, &stored, sizeof(stored));
}

uint32_t cursor_le32(struct cursor *in)
{
    return le32toh(cursor_u32(in));
}

uint32_t checksum(const void *bytes, size_t size)
{
    return libdeflate_crc32(0, bytes, size);
}

void preamble_append(struct buffer *out, uint32_t version)
{
    buffer_append(out, RECORDING_MAGIC, strlen(RECORDING_MAGIC));
    le32_append(out, version);
}

void chunk_append(struct buffer *out, uint32_t tag, const struct buffer *payload)
{
    size_t start = out->size;
    le32_append(out, tag);
    le32_append(out, (uint32_t)payload->size);
    le32_append(out, checksum(payload->bytes, payload->size));
    // Without a checksum of its own, a damaged length would pass for a file that was cut off.
    le32_append(out, checksum(out->bytes + start, out->size - start));
    buffer_append(out, payload->bytes, payload->size);
}

struct error *unknown_tag(const char *noun, uint64_t tag)
{
    if (!(tag & 1))
        return NULL;
    return error_hint(
        error_new("%s %" PRIu64 " is from a newer pagesnoop and cannot be skipped", noun, tag >> 1),
        "read the file with a newer pagesnoop than this " PAGESNOOP_VERSION);
}
