#include "perf_data/records.h"

#include "pagesnoop/base/buffer.h"
#include "perf_data/check.h"

#include <errno.h>
#include <inttypes.h>
#include <zstd.h>

// The records that perf adds to the kernel's.
enum {
    FIRST_TOOL_RECORD = 64,
    RECORD_EVENT = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_ROUND = 68,
    RECORD_TRACE_KIND = 70,
    RECORD_TRACE = 71,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED_PADDED = 83,
    LAST_PLAUSIBLE_RECORD = 255,
};

enum {
    HEADER_SIZE = sizeof(struct perf_event_header),
    READ_SIZE = 128 << 10, // stays in the cache between the read and the copy
    TRACE_KIND_ARM_SPE = 4,
    // Repeated stack dumps inflate a thousandfold, but each record's time takes a byte or so.
    MOST_BYTES_PER_BYTE = 4096,
    FREE_BYTES = 16 << 20,
    MOST_RECORDS_PER_BYTE = 4,
    FREE_RECORDS = 1 << 16,
    LARGEST_WINDOW_LOG = 27,
    BLOCK_HEADER_SIZE = 3, // all that zstd asks for between two blocks
    LARGEST_DECODERS = 1 << 30,
};

struct perf_data_records {
    struct perf_data_reading *reading;
    struct buffer input;
    uint64_t offset;  // in the file, of the next unparsed byte
    uint64_t to_skip; // bytes of a trace, which follow their record
    bool at_messages; // perf's own closing words follow the records

    ZSTD_DCtx *decoder; // all compressed records continue one stream
    struct buffer inflated;
    size_t decoder_size;
    bool is_within_block;
};

struct perf_data_records *perf_data_records_create(struct perf_data_reading *reading,
                                                   uint64_t offset)
{
    struct perf_data_records records = {.reading = reading, .offset = offset};
    return xmemdup(&records, sizeof(records));
}

void perf_data_records_destroy(struct perf_data_records *records)
{
    if (!records)
        return;
    ZSTD_freeDCtx(records->decoder);
    buffer_deinit(&records->inflated);
    buffer_deinit(&records->input);
    free(records);
}

static void keep_rest(struct buffer *buffer, struct cursor rest)
{
    if (rest.left)
        memmove(buffer->bytes, rest.next, rest.left);
    buffer->size = rest.left;
}

// False if the next record is not all there, or cannot be one.
static inline bool peek_record(const struct cursor *in, struct perf_event_header *head)
{
    if (in->left < HEADER_SIZE)
        return false;
    memcpy(head, in->next, HEADER_SIZE);
    return head->size >= HEADER_SIZE && head->size <= in->left && head->type &&
           head->type <= LAST_PLAUSIBLE_RECORD;
}

// For what peek_record stopped at: whether more bytes could complete it.
static bool may_be_record(struct cursor in)
{
    struct perf_event_header head;
    cursor_read(&in, &head, sizeof(head));
    return in.failed ||
           (head.size >= HEADER_SIZE && head.type && head.type <= LAST_PLAUSIBLE_RECORD);
}

static bool is_loss(uint32_t type)
{
    return type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES;
}

static struct error *check(struct perf_data_reading *reading, const struct perf_event_header *head,
                           const uint8_t *record)
{
    uint64_t time = 0;
    TRY(perf_data_check_record(reading->header, head, record, reading->feed ? NULL : &time));
    if (time)
        reading->earliest = min_u64(reading->earliest, time);
    return NULL;
}

// `offset` is NULL for a record that was inflated.
static struct error *blame(struct error *error, uint32_t type, const uint64_t *offset)
{
    if (!offset)
        return error_context(error, "a %s record within it", perf_data_record_name(type).text);
    return error_context(error, "the %s record at offset %" PRIu64,
                         perf_data_record_name(type).text, *offset);
}

// Feeds the kernel's records at the front, in runs, and counts them. `offset` is that of the first.
static struct error *take_kernel_records(struct perf_data_reading *reading, struct cursor *in,
                                         const uint64_t *offset, uint64_t *count)
{
    const uint8_t *first = in->next;
    for (bool at_loss = true; at_loss;) {
        struct cursor rest = *in;
        struct perf_event_header head;
        uint64_t taken = 0;
        at_loss = false;
        while (!at_loss && peek_record(&rest, &head) && head.type < FIRST_TOOL_RECORD) {
            struct error *error = check(reading, &head, rest.next);
            if (error)
                return blame(error, head.type,
                             offset ? &(uint64_t){*offset + (uint64_t)(rest.next - first)} : NULL);
            at_loss = is_loss(head.type);
            cursor_take(&rest, head.size);
            taken++;
        }
        size_t size = in->left - rest.left - (at_loss ? head.size : 0);
        if (size && reading->feed)
            TRY(perf_data_feed_records(reading->feed, in->next, size, taken - at_loss));
        if (at_loss && reading->feed)
            TRY(perf_data_feed_loss(reading->feed, in->next + size, head.size));
        *count += taken;
        *in = rest;
    }
    return NULL;
}

static struct error *end_round(const struct perf_data_reading *reading)
{
    return reading->ignores_rounds ? NULL : perf_data_feed_round(reading->feed);
}

static struct error *take_inflated(struct perf_data_records *records)
{
    struct cursor in = cursor_over(records->inflated.bytes, records->inflated.size);
    struct perf_event_header head;
    for (;;) {
        TRY(take_kernel_records(records->reading, &in, NULL, &records->reading->inflated_records));
        if (!peek_record(&in, &head))
            break;
        if (head.type == RECORD_ROUND)
            TRY(end_round(records->reading));
        cursor_take(&in, head.size);
        records->reading->inflated_records++;
    }
    if (!may_be_record(in))
        return error_new("it inflates to something other than records");
    keep_rest(&records->inflated, in);
    return NULL;
}

static struct error *check_inflation(struct perf_data_records *records)
{
    struct perf_data_reading *reading = records->reading;
    if (reading->inflated_bytes > FREE_BYTES + MOST_BYTES_PER_BYTE * reading->compressed_bytes ||
        reading->inflated_records >
            FREE_RECORDS + MOST_RECORDS_PER_BYTE * reading->compressed_bytes)
        return error_new("it inflates to more than any recording does");
    reading->decoder_bytes -= records->decoder_size;
    reading->decoder_bytes += records->decoder_size = ZSTD_sizeof_DCtx(records->decoder);
    if (reading->decoder_bytes <= LARGEST_DECODERS)
        return NULL;
    return error_hint(error_new("inflating the files side by side takes more than %s",
                                format_size(LARGEST_DECODERS).text),
                      "record with a lower level of -z");
}

static struct error *inflate(struct perf_data_records *records, struct cursor payload)
{
    if (payload.failed)
        return error_new("its data runs past its end");
    if (!records->decoder) {
        records->decoder = ZSTD_createDCtx();
        if (!records->decoder)
            alloc_fail();
        ZSTD_DCtx_setParameter(records->decoder, ZSTD_d_windowLogMax, LARGEST_WINDOW_LOG);
    }
    ZSTD_inBuffer in = {payload.next, payload.left, 0};
    for (bool more = true; more;) {
        ZSTD_outBuffer out = {buffer_reserve(&records->inflated, READ_SIZE), READ_SIZE, 0};
        size_t before = in.pos;
        size_t result = ZSTD_decompressStream(records->decoder, &out, &in);
        if (ZSTD_isError(result))
            return error_new("cannot inflate it: %s", ZSTD_getErrorName(result));
        if (in.pos > before || out.pos)
            records->is_within_block = result > BLOCK_HEADER_SIZE;
        records->reading->compressed_bytes += in.pos - before;
        records->reading->inflated_bytes += out.pos;
        records->inflated.size += out.pos;
        TRY(take_inflated(records));
        TRY(check_inflation(records));
        more = in.pos < in.size || out.pos == out.size;
    }
    return NULL;
}

static struct error *take_event(struct perf_data_header *header, struct cursor body)
{
    struct cursor fields = body;
    cursor_u32(&fields); // the type
    uint32_t size = cursor_u32(&fields);
    struct cursor attr = cursor_slice(&body, size ? size : PERF_ATTR_SIZE_VER0);
    return perf_data_add_event(header, attr, body);
}

static struct error *take_tool_record(struct perf_data_records *records, uint32_t type,
                                      struct cursor body)
{
    switch (type) {
    case RECORD_ROUND:
        return end_round(records->reading);
    case RECORD_COMPRESSED:
        return inflate(records, body);
    case RECORD_COMPRESSED_PADDED:
        return inflate(records, cursor_slice(&body, cursor_u64(&body)));
    case RECORD_EVENT:
        return take_event(records->reading->header, body);
    case RECORD_FEATURE: {
        uint64_t feature = cursor_u64(&body);
        return perf_data_add_feature(records->reading->header, feature, body);
    }
    case RECORD_TRACING_DATA:
        records->to_skip = cursor_u32(&body);
        return NULL;
    case RECORD_TRACE:
        records->to_skip = cursor_u64(&body);
        return NULL;
    default:
        return NULL;
    }
}

static struct error *spe_error(void)
{
    return error_hint(error_new("it holds an Arm SPE trace, which pagesnoop cannot decode"),
                      "read it with `perf mem report`, or sample page faults with `pagesnoop "
                      "record`");
}

// Takes a run of the kernel's records and one of perf's own. Leaves `in` alone if none is whole.
static struct error *take_some(struct perf_data_records *records, struct cursor *in)
{
    uint64_t skipped = min_u64(records->to_skip, in->left);
    cursor_take(in, skipped);
    records->to_skip -= skipped;
    records->offset += skipped;

    size_t before = in->left;
    uint64_t count = 0;
    TRY(take_kernel_records(records->reading, in, &records->offset, &count));
    records->offset += before - in->left;

    struct perf_event_header head;
    if (!peek_record(in, &head))
        return NULL;
    struct cursor body = cursor_slice(in, head.size);
    cursor_take(&body, HEADER_SIZE);
    if (head.type == RECORD_TRACE_KIND && cursor_u32(&body) == TRACE_KIND_ARM_SPE)
        return spe_error();
    struct error *error = take_tool_record(records, head.type, body);
    if (error)
        return head.type == RECORD_ROUND ? error : blame(error, head.type, &records->offset);
    records->offset += head.size;
    return NULL;
}

static struct error *take_input(struct perf_data_records *records)
{
    static const char closing_words[HEADER_SIZE] = {'[', ' ', 'p', 'e', 'r', 'f', ' ', 'r'};
    struct cursor in = cursor_over(records->input.bytes, records->input.size);
    for (size_t before = 0; in.left && in.left != before;) {
        before = in.left;
        TRY(take_some(records, &in));
    }
    if (!may_be_record(in)) {
        // `perf record -o - 2>&1` ends so.
        records->at_messages = !memcmp(in.next, closing_words, HEADER_SIZE);
        if (!records->at_messages)
            return error_hint(error_new("it is damaged at offset %" PRIu64, records->offset),
                              "if it came through a pipe, make sure that nothing but perf wrote "
                              "to that");
        in.left = 0;
    }
    keep_rest(&records->input, in);
    return NULL;
}

struct error *perf_data_records_read(struct perf_data_records *records, struct cursor prefix,
                                     int fd, uint64_t size)
{
    buffer_append(&records->input, prefix.next, prefix.left);
    TRY(take_input(records));
    while (size && !records->at_messages) {
        size_t wanted = min_u64(size, READ_SIZE);
        ssize_t got = read(fd, buffer_reserve(&records->input, wanted), wanted);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return error_errno(errno, "cannot read it");
        if (!got)
            break;
        size -= (uint64_t)got;
        records->input.size += (size_t)got;
        TRY(take_input(records));
    }
    return NULL;
}

bool perf_data_records_are_whole(const struct perf_data_records *records)
{
    return !records->input.size && !records->inflated.size && !records->to_skip &&
           !records->is_within_block;
}
