#include "store/columns.h"

#include <endian.h>

static uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static uint64_t unzigzag(uint64_t value)
{
    return (value >> 1) ^ -(value & 1);
}

// What the values of a column have in common.
struct shape {
    uint64_t lowest;
    unsigned shift; // low bits that never change, as in the addresses of faults
    unsigned width; // bits that the rest takes above the lowest; 0 if all values are equal
};

static struct shape shape_of(const uint64_t *values, size_t count)
{
    uint64_t lowest = values[0], highest = values[0], varying_bits = 0;
    for (size_t i = 1; i < count; i++) {
        lowest = min_u64(lowest, values[i]);
        highest = max_u64(highest, values[i]);
        varying_bits |= values[i] ^ values[0];
    }
    if (!varying_bits)
        return (struct shape){.lowest = lowest};
    unsigned shift = (unsigned)__builtin_ctzll(varying_bits);
    return (struct shape){lowest, shift, log2_u64((highest - lowest) >> shift) + 1};
}

static void append_varints(const uint64_t *values, size_t count, struct shape shape, bool as_deltas,
                           struct packer *packer, struct buffer *out)
{
    AUTO_BUFFER struct buffer numbers = {0};
    uint8_t *end = buffer_reserve(&numbers, count * LONGEST_VARINT);
    uint64_t previous = values[0];
    for (size_t i = 0; i < count; i++) {
        end = varint_put(end, as_deltas ? zigzag((int64_t)(values[i] - previous) >> shape.shift)
                                        : (values[i] - shape.lowest) >> shape.shift);
        previous = values[i];
    }
    numbers.size = (size_t)(end - numbers.bytes);

    varint_append(out, as_deltas ? CODING_DELTAS : CODING_OFFSETS);
    varint_append(out, as_deltas ? values[0] : shape.lowest);
    varint_append(out, shape.shift);
    pack(packer, &numbers, 0, out);
}

static void append_bits(const uint64_t *values, size_t count, struct shape shape,
                        struct buffer *out)
{
    varint_append(out, CODING_BITS);
    varint_append(out, shape.lowest);
    varint_append(out, shape.shift);
    varint_append(out, shape.width);
    uint8_t *end = buffer_reserve(out, count * sizeof(uint64_t));
    uint64_t pending = 0;
    unsigned pending_bits = 0;
    for (size_t i = 0; i < count; i++) {
        pending |= (values[i] - shape.lowest) >> shape.shift << pending_bits;
        for (pending_bits += shape.width; pending_bits >= 8; pending_bits -= 8) {
            *end++ = (uint8_t)pending;
            pending >>= 8;
        }
    }
    if (pending_bits)
        *end++ = (uint8_t)pending;
    out->size = (size_t)(end - out->bytes);
}

void column_encode(const uint64_t *values, size_t count, bool as_deltas, struct packer *packer,
                   struct buffer *out)
{
    struct shape shape = shape_of(values, count);
    if (!shape.width) {
        if (shape.lowest) {
            varint_append(out, CODING_CONSTANT);
            varint_append(out, shape.lowest);
        }
        return;
    }
    size_t start = out->size;
    append_varints(values, count, shape, as_deltas, packer, out);
    // Scattered values do not deflate, and plain bits are then both smaller and faster to read.
    if (shape.width <= WIDEST_BITS && count * shape.width / 8 < out->size - start) {
        out->size = start;
        append_bits(values, count, shape, out);
    }
}

void column_decoder_deinit(struct column_decoder *decoder)
{
    buffer_deinit(&decoder->storage);
}

void column_decoder_clear(struct column_decoder *decoder)
{
    *decoder = (struct column_decoder){.coding = CODING_CONSTANT, .storage = decoder->storage};
}

static struct error *open_bits(struct column_decoder *decoder, struct cursor body, size_t count)
{
    uint64_t width = cursor_varint(&body);
    if (!width || width > WIDEST_BITS || body.left != (count * width + 7) / 8)
        return error_new("its bits do not match its width");
    decoder->width = (unsigned)width;
    // Copied, so that a word can be loaded at its last byte.
    decoder->storage.size = 0;
    buffer_append(&decoder->storage, body.next, body.left);
    buffer_append(&decoder->storage, &(uint64_t){0}, sizeof(uint64_t));
    return NULL;
}

static void decode_bits(struct column_decoder *decoder, uint64_t *values, size_t count)
{
    const uint8_t *bytes = decoder->storage.bytes;
    uint64_t base = decoder->base, mask = (UINT64_C(1) << decoder->width) - 1;
    unsigned bit = decoder->next_bit, width = decoder->width, shift = decoder->shift;
    for (size_t i = 0; i < count; i++, bit += width) {
        uint64_t word = 0;
        memcpy(&word, bytes + bit / 8, sizeof(word));
        values[i] = base + ((le64toh(word) >> bit % 8 & mask) << shift);
    }
    decoder->next_bit = bit;
}

struct error *column_decoder_open(struct column_decoder *decoder, struct cursor body, size_t count)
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
    if (coding == CODING_BITS)
        return open_bits(decoder, body, count);
    return unpack(body, count * LONGEST_VARINT, &decoder->storage, &decoder->numbers);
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
    } else if (decoder->coding == CODING_BITS) {
        decode_bits(decoder, values, count);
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
