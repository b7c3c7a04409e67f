#include "pagesnoop/store/columns.h"

#include <inttypes.h>

static uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static uint64_t unzigzag(uint64_t value)
{
    return (value >> 1) ^ -(value & 1);
}

void column_encode(const uint64_t *values, size_t count, bool as_deltas, struct packer *packer,
                   struct buffer *out)
{
    uint64_t lowest = values[0], varying_bits = 0;
    for (size_t i = 1; i < count; i++) {
        lowest = min_u64(lowest, values[i]);
        varying_bits |= values[i] ^ values[0];
    }
    if (!varying_bits) {
        if (lowest) {
            varint_append(out, CODING_CONSTANT);
            varint_append(out, lowest);
        }
        return;
    }

    // Low bits that never change, as in the addresses of faults, are stored once, in the base.
    unsigned shift = (unsigned)__builtin_ctzll(varying_bits);
    AUTO_BUFFER struct buffer numbers = {0};
    uint8_t *end = buffer_reserve(&numbers, count * LONGEST_VARINT);
    uint64_t previous = values[0];
    for (size_t i = 0; i < count; i++) {
        end = varint_put(end, as_deltas ? zigzag((int64_t)(values[i] - previous) >> shift)
                                        : (values[i] - lowest) >> shift);
        previous = values[i];
    }
    numbers.size = (size_t)(end - numbers.bytes);

    varint_append(out, as_deltas ? CODING_DELTAS : CODING_OFFSETS);
    varint_append(out, as_deltas ? values[0] : lowest);
    varint_append(out, shift);
    pack(packer, &numbers, 0, out);
}

void column_decoder_deinit(struct column_decoder *decoder)
{
    buffer_deinit(&decoder->storage);
}

void column_decoder_clear(struct column_decoder *decoder)
{
    *decoder = (struct column_decoder){.coding = CODING_CONSTANT, .storage = decoder->storage};
}

struct error *column_decoder_open(struct column_decoder *decoder, struct cursor body, size_t count,
                                  struct unpacker *unpacker)
{
    column_decoder_clear(decoder);
    uint64_t coding = cursor_varint(&body);
    if (coding >= CODING_COUNT)
        return unknown_tag("coding", REQUIRED_TAG(coding));
    decoder->coding = coding;
    decoder->base = cursor_varint(&body);
    uint64_t shift = coding == CODING_CONSTANT ? 0 : cursor_varint(&body);
    if (body.failed || shift > 63 || (coding == CODING_CONSTANT && body.left))
        return error_new("its description is malformed");
    decoder->shift = (unsigned)shift;
    if (coding == CODING_CONSTANT)
        return NULL;
    return unpack(unpacker, body, count * LONGEST_VARINT, &decoder->storage, &decoder->numbers);
}

bool column_decode(struct column_decoder *decoder, uint64_t *values, size_t count)
{
    // In locals, since stores to `values` could otherwise alias them.
    struct cursor in = decoder->numbers;
    uint64_t base = decoder->base;
    unsigned shift = decoder->shift;
    if (decoder->coding == CODING_CONSTANT) {
        for (size_t i = 0; i < count; i++)
            values[i] = base;
    } else if (decoder->coding == CODING_OFFSETS) {
        for (size_t i = 0; i < count; i++)
            values[i] = base + (cursor_varint(&in) << shift);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = base += unzigzag(cursor_varint(&in)) << shift;
    }
    decoder->numbers = in;
    decoder->base = base;
    return !in.failed;
}
