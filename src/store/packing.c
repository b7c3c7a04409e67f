#include "store/packing.h"

#include "pagesnoop/base/alloc.h"

#include <inttypes.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    RAW_DEFLATE = -MAX_WBITS,
    MEMORY_LEVEL = 8,
    // Higher levels cost the recorder several times the CPU for a few percent of the size.
    COMPRESSION_LEVEL = 2,
    SMALLEST_WORTH_PACKING = 16,
};

void packer_deinit(struct packer *packer)
{
    if (packer->stream)
        deflateEnd(packer->stream);
    free(TAKE(packer->stream));
    buffer_deinit(&packer->scratch);
}

// Leaves the stream in `scratch`, if it is smaller than the input.
static bool shrink(struct packer *packer, const struct buffer *plain, int strategy)
{
    if (!packer->stream) {
        packer->stream = xcalloc(1, sizeof(*packer->stream));
        if (deflateInit2(packer->stream, COMPRESSION_LEVEL, Z_DEFLATED, RAW_DEFLATE, MEMORY_LEVEL,
                         Z_DEFAULT_STRATEGY) != Z_OK)
            alloc_fail();
    }
    z_stream *stream = packer->stream;
    deflateReset(stream);
    packer->scratch.size = 0;
    stream->next_out = buffer_reserve(&packer->scratch, plain->size);
    stream->avail_out = (uInt)plain->size - 1;
    stream->avail_in = 0;
    deflateParams(stream, COMPRESSION_LEVEL, strategy);
    stream->next_in = plain->bytes;
    stream->avail_in = (uInt)plain->size;
    bool finished = deflate(stream, Z_FINISH) == Z_STREAM_END;
    packer->scratch.size = stream->total_out;
    return finished;
}

void pack(struct packer *packer, const struct buffer *plain, unsigned ratio, struct buffer *out)
{
    bool shrunk =
        plain->size >= SMALLEST_WORTH_PACKING && shrink(packer, plain, Z_DEFAULT_STRATEGY);
    // Huffman codes alone take at least a bit a byte.
    if (shrunk && ratio && packer->scratch.size * ratio < plain->size)
        shrunk = ratio >= 8 && shrink(packer, plain, Z_HUFFMAN_ONLY);
    const struct buffer *stored = shrunk ? &packer->scratch : plain;
    varint_append(out, plain->size);
    buffer_append(out, stored->bytes, stored->size);
}

struct error *unpack(struct cursor in, uint64_t limit, struct buffer *storage, struct cursor *plain)
{
    uint64_t size = cursor_varint(&in);
    if (in.failed)
        return error_new("packed data has no size");
    if (size > limit)
        return error_new("%zu bytes would inflate to %" PRIu64 ", past their limit of %" PRIu64,
                         in.left, size, limit);
    if (size == in.left) {
        *plain = in;
        return NULL;
    }
    storage->size = 0;
    AUTO(inflateEnd)
    z_stream stream = {.next_in = in.next,
                       .avail_in = (uInt)in.left,
                       .next_out = buffer_reserve(storage, size + 1),
                       .avail_out = (uInt)size};
    if (inflateInit2(&stream, RAW_DEFLATE) != Z_OK)
        alloc_fail();
    if (inflate(&stream, Z_FINISH) != Z_STREAM_END || stream.avail_out || stream.avail_in)
        return error_new("packed data does not inflate to its stated %" PRIu64 " bytes", size);
    *plain = cursor_over(storage->bytes, size);
    return NULL;
}
