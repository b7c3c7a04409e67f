#include "pagesnoop/store/reader.h"

#include "store/columns.h"
#include "store/facts.h"
#include "store/lifetimes.h"
#include "store/rules.h"

#include <errno.h>
#include <inttypes.h>

enum {
    BATCH_SIZE = 1024,
    READ_SIZE = 64 << 10,
    FEW_IDS = 4096, // of one kind: not worth a second reading to retire them
};

struct reader {
    int fd;
    bool at_end;
    struct buffer input;
    size_t consumed; // of `input`
    uint64_t offset; // in the file, of the chunk being read
    struct sink *sink;
    struct rules rules;
    struct buffer facts, fact;
    struct column_decoder decoders[SAMPLE_COLUMN_COUNT];
    struct batch batch;

    // For a sink that takes retirements:
    off_t start;  // of the recording in `fd`; negative if it cannot be read again
    uint64_t end; // the offset up to which `lifetimes` holds, or 0
    uint64_t sample_chunks;
    struct lifetimes lifetimes;
};

bool recording_has_magic(const void *bytes, size_t size)
{
    return size && !memcmp(bytes, RECORDING_MAGIC, min_u64(size, RECORDING_MAGIC_SIZE));
}

// Lends the next `size` bytes, or as many as the file still has.
static struct error *take(struct reader *reader, size_t size, struct cursor *bytes)
{
    struct buffer *input = &reader->input;
    if (input->size - reader->consumed < size && reader->consumed) {
        input->size -= reader->consumed;
        memmove(input->bytes, input->bytes + reader->consumed, input->size);
        reader->consumed = 0;
    }
    while (input->size - reader->consumed < size && !reader->at_end) {
        ssize_t got = read(reader->fd, buffer_reserve(input, READ_SIZE), READ_SIZE);
        if (got < 0 && errno != EINTR)
            return error_errno(errno, "cannot read");
        if (got > 0)
            input->size += (size_t)got;
        reader->at_end = !got;
    }
    *bytes =
        cursor_over(input->bytes + reader->consumed, min_u64(size, input->size - reader->consumed));
    reader->consumed += bytes->left;
    return NULL;
}

static struct error *read_fact(struct reader *reader, struct cursor *in, bool is_snapshot)
{
    uint64_t tag = cursor_varint(in);
    struct cursor body = cursor_sized(in);
    if (in->failed)
        return error_new("a fact runs past its end");
    const struct fact_schema *schema = fact_schema(tag >> 1);
    if (!schema)
        return unknown_tag("fact kind", tag);
    enum fact_kind kind = tag >> 1;
    if (is_snapshot != (schema->role == FACT_OF_SNAPSHOT))
        return error_new("a %s does not belong in it", schema->name);
    struct error *error = fact_decode(schema, body, &reader->fact);
    if (!error)
        error = rules_check_fact(&reader->rules, kind, reader->fact.bytes);
    TRY(error_context(error, "%s", schema->name));
    return error_complete(reader->sink->fact(reader->sink, kind, reader->fact.bytes));
}

static struct error *read_facts(struct reader *reader, struct cursor payload, bool are_snapshots)
{
    struct cursor in = {0};
    uint64_t limit = min_u64(LIMIT_FACTS_SIZE, payload.left * LIMIT_FACTS_INFLATION);
    TRY(unpack(payload, limit, &reader->facts, &in));
    while (in.left)
        TRY(read_fact(reader, &in, are_snapshots));
    return NULL;
}

static struct error *open_columns(struct reader *reader, struct cursor in, size_t count)
{
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        column_decoder_clear(&reader->decoders[column]);
    column_set seen = 0;
    while (in.left) {
        uint64_t tag = cursor_varint(&in);
        struct cursor body = cursor_sized(&in);
        if (in.failed)
            return error_new("a column runs past its end");
        uint64_t column = (tag >> 1) - 1;
        if (column >= SAMPLE_COLUMN_COUNT) {
            TRY(unknown_tag("column", tag));
            continue;
        }
        if (seen & SAMPLE_BIT(column))
            return error_new("column %s appears twice", column_name(column));
        seen |= SAMPLE_BIT(column);
        if (reader->batch.present & SAMPLE_BIT(column))
            TRY(error_context(column_decoder_open(&reader->decoders[column], body, count),
                              "column %s", column_name(column)));
    }
    return NULL;
}

static struct error *decode_batch(struct reader *reader, column_set columns, bool is_first,
                                  bool is_last)
{
    struct batch *batch = &reader->batch;
    batch->constant = 0;
    for (column_set rest = columns; rest; rest &= rest - 1) {
        int column = __builtin_ctzll(rest);
        struct column_decoder *decoder = &reader->decoders[column];
        bool constant = decoder->coding == CODING_CONSTANT;
        batch->constant |= constant ? SAMPLE_BIT(column) : 0;
        if (constant && !is_first)
            continue; // still there from the batch before
        if (!column_decode(decoder, batch->columns[column], batch->count) ||
            (is_last && decoder->numbers.left))
            return error_new("column %s has the wrong number of values", column_name(column));
        TRY(rules_check_column(&reader->rules, column, batch->columns[column],
                               constant ? 1 : batch->count));
        if (column == SAMPLE_CAUSE && !reader->rules.is_decoded)
            causes_rename(batch->columns[column], batch->count, CAUSE_UNDECODABLE,
                          CAUSE_UNREPORTED);
    }
    return NULL;
}

static struct error *read_samples(struct reader *reader, struct cursor in, bool are_stalls)
{
    TRY(rules_check_open(&reader->rules));
    uint64_t limit = min_u64(LIMIT_CHUNK_SAMPLES, in.left * LIMIT_SAMPLES_PER_BYTE);
    uint64_t time = cursor_varint(&in);
    uint64_t count = cursor_varint(&in);
    if (in.failed)
        return error_new("it has no count of samples");
    if (count > limit)
        return error_new("%" PRIu64 " samples are past its limit of %" PRIu64, count, limit);

    struct sink *sink = reader->sink;
    __typeof__(sink->samples) deliver = are_stalls ? sink->stalls : sink->samples;
    column_set columns = reader->batch.present & ~(are_stalls ? SAMPLE_BIT(SAMPLE_EVENT) : 0);
    if (deliver)
        TRY(open_columns(reader, in, count));
    for (size_t done = 0; deliver && done < count; done += BATCH_SIZE) {
        reader->batch.count = min_u64(BATCH_SIZE, count - done);
        TRY(decode_batch(reader, columns, !done, count - done <= BATCH_SIZE));
        TRY(error_complete(deliver(sink, &reader->batch)));
    }
    reader->sample_chunks++;
    return error_complete(sink_advance(sink, time));
}

static struct error *read_payload(struct reader *reader, uint32_t tag, struct cursor payload)
{
    switch (tag >> 1) {
    case CHUNK_FACTS:
        return read_facts(reader, payload, false);
    case CHUNK_SAMPLES:
    case CHUNK_STALLS:
        return read_samples(reader, payload, tag >> 1 == CHUNK_STALLS);
    case CHUNK_SNAPSHOTS:
        return reader->sink->snapshots ? read_facts(reader, payload, true) : NULL;
    default:
        return unknown_tag("chunk kind", tag);
    }
}

// Sets `size` to that of the chunk, or to 0 where the file ends.
static struct error *read_chunk(struct reader *reader, size_t *size)
{
    *size = 0;
    struct cursor in = {0};
    TRY(take(reader, CHUNK_HEADER_SIZE, &in));
    if (in.left && reader->rules.ended)
        return rules_check_open(&reader->rules);
    if (in.left < CHUNK_HEADER_SIZE)
        return NULL;
    uint32_t header_sum = checksum(in.next, CHUNK_HEADER_SIZE - sizeof(uint32_t));
    uint32_t tag = cursor_le32(&in);
    uint32_t length = cursor_le32(&in);
    uint32_t payload_sum = cursor_le32(&in);
    if (cursor_le32(&in) != header_sum)
        return error_new("its header's checksum does not match");
    if (length > LIMIT_CHUNK_SIZE)
        return error_new("its %" PRIu32 " bytes are past the limit of %d", length,
                         LIMIT_CHUNK_SIZE);

    TRY(take(reader, length, &in));
    if (in.left < length)
        return NULL;
    if (checksum(in.next, length) != payload_sum)
        return error_new("its checksum does not match");
    *size = CHUNK_HEADER_SIZE + length;
    return read_payload(reader, tag, in);
}

static struct error *locate(const struct reader *reader, struct error *error)
{
    if (!error || error->complete)
        return error;
    // A read error has its errno, and something newer its own hint: neither is damage.
    if (error->errnum || error->hint)
        return error_context(error, "at offset %" PRIu64, reader->offset);
    if (reader->offset > PREAMBLE_SIZE)
        error = error_hint(
            error, "to read what comes before it: head -c %" PRIu64 " FILE | pagesnoop report -i -",
            reader->offset);
    return error_context(error, "damaged chunk at offset %" PRIu64, reader->offset);
}

static struct error *read_all(struct reader *reader);

static struct error *find_lifetimes(struct reader *reader)
{
    off_t position = lseek(reader->fd, 0, SEEK_CUR);
    if (lseek(reader->fd, reader->start, SEEK_SET) < 0)
        return error_errno(errno, "cannot seek");
    lifetimes_init(&reader->lifetimes, reader->sink);
    struct reader ahead = {.fd = reader->fd, .sink = &reader->lifetimes.sink, .start = -1};
    AUTO_ERROR struct error *error = read_all(&ahead);
    if (error && error->errnum)
        return TAKE(error);
    lifetimes_finish(&reader->lifetimes);
    // Damage is met again, after what comes before it has been delivered.
    reader->end = error ? UINT64_MAX : max_u64(ahead.offset, 1);
    return lseek(reader->fd, position, SEEK_SET) < 0 ? error_errno(errno, "cannot seek") : NULL;
}

static struct error *retire_ids(struct reader *reader)
{
    if (reader->start < 0)
        return NULL;
    for (int kind = 0; kind < FACT_KIND_COUNT && !reader->end; kind++)
        if (fact_is_transient(kind) && reader->rules.last_id[kind] > FEW_IDS)
            TRY(find_lifetimes(reader));
    return lifetimes_retire(&reader->lifetimes, reader->sample_chunks, reader->sink);
}

static struct error *read_stream(struct reader *reader)
{
    struct cursor in = {0};
    TRY(take(reader, PREAMBLE_SIZE, &in));
    if (!recording_has_magic(in.next, in.left))
        return error_new("not a pagesnoop recording");
    cursor_take(&in, RECORDING_MAGIC_SIZE);
    uint32_t version = cursor_le32(&in);
    if (in.failed)
        return NULL;
    if (!version)
        return error_new("damaged at offset %d: there is no format version 0",
                         RECORDING_MAGIC_SIZE);
    if (version > RECORDING_VERSION)
        return error_hint(error_new("recording format version %" PRIu32
                                    " is newer than version %d, which pagesnoop " PAGESNOOP_VERSION
                                    " reads",
                                    version, RECORDING_VERSION),
                          "read the file with a newer pagesnoop");

    for (size_t size = PREAMBLE_SIZE; size;) {
        reader->offset += size;
        TRY(retire_ids(reader));
        // What a recorder has added since may name ids that were retired.
        if (reader->end && reader->offset >= reader->end)
            break;
        TRY(locate(reader, read_chunk(reader, &size)));
    }
    return NULL;
}

static struct error *read_all(struct reader *reader)
{
    struct sink *sink = reader->sink;
    buffer_reserve(&reader->input, 1);
    batch_init(&reader->batch, sink->columns, BATCH_SIZE);

    struct error *error = read_stream(reader);
    if (!error && !reader->rules.started) {
        error = fact_decode(fact_schema(FACT_HEADER), (struct cursor){0}, &reader->fact);
        error = error ? error : sink->fact(sink, FACT_HEADER, reader->fact.bytes);
    }

    lifetimes_deinit(&reader->lifetimes);
    batch_deinit(&reader->batch);
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        column_decoder_deinit(&reader->decoders[column]);
    buffer_deinit(&reader->fact);
    buffer_deinit(&reader->facts);
    buffer_deinit(&reader->input);
    return error;
}

struct error *recording_read(struct cursor prefix, int fd, struct sink *sink)
{
    struct reader reader = {.fd = fd, .at_end = fd < 0, .sink = sink, .start = -1};
    if (sink->retirements && fd >= 0)
        reader.start = lseek(fd, 0, SEEK_CUR) - (off_t)prefix.left;
    buffer_append(&reader.input, prefix.next, prefix.left);
    return read_all(&reader);
}
