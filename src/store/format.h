// The recording format's numbers and primitives, as pagesnoop.data(5) specifies them.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/error.h"

#define RECORDING_MAGIC "\x89PSNOOP\n"

enum {
    RECORDING_VERSION = 1,
    PREAMBLE_SIZE = 12,     // magic, version
    CHUNK_HEADER_SIZE = 16, // tag, length, CRC of the payload, CRC of those three
    WIDEST_BITS = 56,       // so that one 64-bit load holds any value
};

// Chunks, facts, fields and columns are all tagged with twice their number, plus 1 if a reader that
// does not know the number must refuse the file.
#define OPTIONAL_TAG(number) ((uint64_t)(number) << 1)
#define REQUIRED_TAG(number) (OPTIONAL_TAG(number) | 1)

// Stored: only append.
enum chunk_kind {
    CHUNK_FACTS = 1,
    CHUNK_SAMPLES,
    CHUNK_SNAPSHOTS, // facts too, apart so that most readers need not inflate them
    CHUNK_STALLS,    // samples too, apart so that a reader that does not know them skips them
};

// Stored: only append.
enum column_coding {
    CODING_CONSTANT,
    CODING_OFFSETS,
    CODING_DELTAS,
    CODING_BITS,
    CODING_COUNT,
};

// Together they keep a reader's work and memory in proportion to the size of the file.
enum {
    LIMIT_CHUNK_SIZE = 16 << 20,
    LIMIT_CHUNK_SAMPLES = 1 << 16,
    LIMIT_SAMPLES_PER_BYTE = 16,
    LIMIT_FACTS_SIZE = 1 << 20,
    LIMIT_FACTS_INFLATION = 16,
    LIMIT_STRING = 16383,
    LIMIT_EVENTS = 4096,
    LIMIT_WARNINGS = 1024,
};

static inline uint64_t cursor_varint(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; in->left && shift < 64; shift += 7) {
        uint64_t byte = *in->next++;
        in->left--;
        if (shift == 63 && byte > 1)
            break;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(in);
    return 0;
}

// Bytes with their length before them.
void sized_append(struct buffer *out, const void *bytes, size_t size);
struct cursor cursor_sized(struct cursor *in);

uint32_t cursor_le32(struct cursor *in);

uint32_t checksum(const void *bytes, size_t size);
void preamble_append(struct buffer *out, uint32_t version);
void chunk_append(struct buffer *out, uint32_t tag, const struct buffer *payload);

// NULL if the unknown tag may be skipped.
MUST_CHECK struct error *unknown_tag(const char *noun, uint64_t tag);
