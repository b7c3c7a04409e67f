#include "pagesnoop/store/writer.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "store/columns.h"
#include "store/facts.h"
#include "store/rules.h"

#include <errno.h>
#include <stdatomic.h>

// Half of the second that a killed recorder may lose; the rest is for the stages before this one.
#define FLUSH_INTERVAL (500 * MILLISECOND)
#define DELTA_COLUMNS (SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_ADDRESS))

enum {
    CHUNK_SAMPLE_COUNT = 16384,
    FULL_FACTS_SIZE = 256 << 10,
};

struct writer {
    struct sink sink;
    int fd;
    char *name;
    int failure; // errno of a failed write: what follows a partial chunk would be unreadable
    _Atomic uint64_t size;
    struct rules rules;
    uint64_t time, flushed_time;
    struct batch samples, stalls;
    struct buffer facts, snapshots;
    struct buffer chunks; // not yet written
    struct buffer payload, body;
    struct packer packer;
};

static void seal_facts(struct writer *writer, uint32_t tag, struct buffer *facts)
{
    if (!facts->size)
        return;
    writer->payload.size = 0;
    pack(&writer->packer, facts, LIMIT_FACTS_INFLATION, &writer->payload);
    chunk_append(&writer->chunks, tag, &writer->payload);
    facts->size = 0;
}

static void seal_samples(struct writer *writer, uint32_t tag, struct batch *samples)
{
    struct buffer *payload = &writer->payload;
    payload->size = 0;
    varint_append(payload, writer->time);
    varint_append(payload, samples->count);
    for (int column = 0; samples->count && column < SAMPLE_COLUMN_COUNT; column++) {
        writer->body.size = 0;
        column_encode(samples->columns[column], samples->count, DELTA_COLUMNS & SAMPLE_BIT(column),
                      &writer->packer, &writer->body);
        if (writer->body.size) {
            varint_append(payload, OPTIONAL_TAG(column + 1));
            sized_append(payload, writer->body.bytes, writer->body.size);
        }
    }
    // Tag 0 with an empty body is padding.
    while (payload->size * LIMIT_SAMPLES_PER_BYTE < samples->count)
        buffer_append(payload, "\0", 2);
    chunk_append(&writer->chunks, tag, payload);
    samples->count = 0;
}

static struct error *write_error(const struct writer *writer)
{
    struct error *error = error_errno(writer->failure, "cannot write to %s", writer->name);
    if (writer->failure == EPIPE)
        return error_hint(error, "the program that read the recording has exited");
    if (writer->failure == ENOSPC || writer->failure == EDQUOT || writer->failure == EFBIG)
        return error_hint(error, "what was written before can still be read; make room, or record "
                                 "elsewhere with -o");
    return error;
}

// Facts go first, since the samples and snapshots may refer to them.
static struct error *flush(struct writer *writer)
{
    seal_facts(writer, REQUIRED_TAG(CHUNK_FACTS), &writer->facts);
    if (writer->stalls.count)
        seal_samples(writer, OPTIONAL_TAG(CHUNK_STALLS), &writer->stalls);
    // A chunk without samples still tells how long a recording ran before it was cut off.
    if (writer->samples.count || writer->time != writer->flushed_time)
        seal_samples(writer, REQUIRED_TAG(CHUNK_SAMPLES), &writer->samples);
    writer->flushed_time = writer->time;
    seal_facts(writer, OPTIONAL_TAG(CHUNK_SNAPSHOTS), &writer->snapshots);
    if (!writer->failure && !file_write_all(writer->fd, writer->chunks.bytes, writer->chunks.size))
        writer->failure = errno ? errno : EIO;
    if (!writer->failure)
        writer->size += writer->chunks.size;
    writer->chunks.size = 0;
    return writer->failure ? write_error(writer) : NULL;
}

static struct error *write_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    const struct fact_schema *schema = fact_schema(kind);
    TRY(error_context(rules_check_fact(&writer->rules, kind, fact), "cannot record a %s",
                      schema->name));
    if (kind == FACT_END)
        TRY(flush(writer));

    struct buffer *facts =
        fact_schema(kind)->role == FACT_OF_SNAPSHOT ? &writer->snapshots : &writer->facts;
    writer->body.size = 0;
    fact_encode(schema, fact, &writer->body);
    varint_append(facts, OPTIONAL_TAG(kind));
    sized_append(facts, writer->body.bytes, writer->body.size);
    bool urgent = kind == FACT_HEADER || kind == FACT_END;
    return urgent || facts->size >= FULL_FACTS_SIZE ? flush(writer) : NULL;
}

// Copies some samples behind those that wait, where they do not count yet.
static struct error *stage_samples(struct writer *writer, struct batch *waiting,
                                   const struct batch *batch, size_t first, size_t count)
{
    TRY(rules_check_open(&writer->rules));
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++) {
        uint64_t *values = waiting->columns[column] + waiting->count;
        memcpy(values, batch->columns[column] + first, count * sizeof(*values));
        if (column == SAMPLE_CAUSE)
            causes_rename(values, count, CAUSE_UNREPORTED, CAUSE_UNDECODABLE);
        if (column != SAMPLE_EVENT || waiting != &writer->stalls)
            TRY(rules_check_column(&writer->rules, column, values, count));
    }
    return NULL;
}

static struct error *write_batch(struct writer *writer, struct batch *samples,
                                 const struct batch *batch)
{
    if (!samples->capacity)
        batch_init(samples, SAMPLE_ALL_COLUMNS, CHUNK_SAMPLE_COUNT);
    for (size_t done = 0; done < batch->count;) {
        size_t count = min_u64(batch->count - done, samples->capacity - samples->count);
        TRY(error_context(stage_samples(writer, samples, batch, done, count),
                          "cannot record a sample"));
        samples->count += count;
        done += count;
        if (samples->count == samples->capacity)
            TRY(flush(writer));
    }
    return NULL;
}

static struct error *write_samples(struct sink *sink, const struct batch *batch)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    return write_batch(writer, &writer->samples, batch);
}

static struct error *write_stalls(struct sink *sink, const struct batch *batch)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    return write_batch(writer, &writer->stalls, batch);
}

static struct error *advance(struct sink *sink, uint64_t time)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    if (!writer->rules.started || writer->rules.ended)
        return NULL;
    writer->time = max_u64(writer->time, time);
    return writer->time - writer->flushed_time >= FLUSH_INTERVAL ? flush(writer) : NULL;
}

struct writer *writer_create(int fd, const char *name)
{
    struct writer *writer = xcalloc(1, sizeof(*writer));
    writer->sink = (struct sink){.columns = SAMPLE_ALL_COLUMNS,
                                 .snapshots = true,
                                 .fact = write_fact,
                                 .samples = write_samples,
                                 .stalls = write_stalls,
                                 .advance = advance};
    writer->fd = fd;
    writer->name = xstrdup(name);
    preamble_append(&writer->chunks, RECORDING_VERSION);
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    // A stream that failed elsewhere keeps what it had gathered.
    if (writer->rules.started && !writer->rules.ended)
        error_destroy(flush(writer));
    batch_deinit(&writer->samples);
    batch_deinit(&writer->stalls);
    buffer_deinit(&writer->facts);
    buffer_deinit(&writer->snapshots);
    buffer_deinit(&writer->chunks);
    buffer_deinit(&writer->payload);
    buffer_deinit(&writer->body);
    packer_deinit(&writer->packer);
    free(writer->name);
    free(writer);
}

struct sink *writer_sink(struct writer *writer)
{
    return &writer->sink;
}

uint64_t writer_size(const struct writer *writer)
{
    return writer->size;
}
