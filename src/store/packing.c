#include "store/packing.h"

#include "pagesnoop/base/alloc.h"

#include <inttypes.h>
#include <libdeflate.h>

enum {
    // Higher levels cost the recorder several times the CPU for a few percent of the size.
    COMPRESSION_LEVEL = 2,
    SMALLEST_WORTH_PACKING = 16,
};

void packer_deinit(struct packer *packer)
{
    libdeflate_free_compressor(TAKE(packer->compressor));
    buffer_deinit(&packer->scratch);
}

// Leaves the stream in `scratch`, if it is smaller than the input.
static bool shrink(struct packer *packer, const struct buffer *plain)
{
    if (!packer->compressor)
        packer->compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!packer->compressor)
        alloc_fail();
    packer->scratch.size = 0;
    uint8_t *room = buffer_reserve(&packer->scratch, plain->size);
    packer->scratch.size = libdeflate_deflate_compress(packer->compressor, plain->bytes,
                                                       plain->size, room, plain->size - 1);
    return packer->scratch.size;
}

void pack(struct packer *packer, const struct buffer *plain, unsigned ratio, struct buffer *out)
{
    static const uint8_t empty_block[] = {0, 0, 0, 0xff, 0xff};
    bool shrunk = plain->size >= SMALLEST_WORTH_PACKING && shrink(packer, plain);
    const struct buffer *stored = shrunk ? &packer->scratch : plain;
    varint_append(out, plain->size);
    for (size_t size = stored->size; ratio && size * ratio < plain->size;
         size += sizeof(empty_block))
        buffer_append(out, empty_block, sizeof(empty_block));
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
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        alloc_fail();
    size_t used = 0;
    enum libdeflate_result result = libdeflate_deflate_decompress_ex(
        inflater, in.next, in.left, buffer_reserve(storage, size + 1), size, &used, NULL);
    libdeflate_free_decompressor(inflater);
    if (result != LIBDEFLATE_SUCCESS || used != in.left)
        return error_new("packed data does not inflate to its stated %" PRIu64 " bytes", size);
    *plain = cursor_over(storage->bytes, size);
    return NULL;
}
