#include "pagesnoop/perf_data/records.h"

#include "pagesnoop/base/buffer.h"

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
};

struct perf_data_records {
    struct perf_data_header *header;
    struct perf_data_feed *feed;
    struct buffer input;
    uint64_t offset;  // in the file, of the next unparsed byte
    uint64_t to_skip; // bytes of a trace, which follow their record
    bool at_messages; // perf's own closing words follow the records

    ZSTD_DCtx *decoder; // all compressed records continue one stream
    struct buffer inflated;
    uint64_t compressed_bytes, inflated_bytes, inflated_records;
};

struct perf_data_records *perf_data_records_create(struct perf_data_header *header,
                                                   struct perf_data_feed *feed, uint64_t offset)
{
    struct perf_data_records records = {.header = header, .feed = feed, .offset = offset};
    return xmemdup(&records, sizeof(records));
}

void perf_data_records_destroy(struct perf_data_records *records)
{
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

// Feeds the kernel's records at the front, in runs, and counts them.
static struct error *take_kernel_records(struct perf_data_feed *feed, struct cursor *in,
                                         uint64_t *count)
{
    struct perf_event_header head;
    for (;;) {
        struct cursor rest = *in;
        uint64_t taken = 0;
        for (; peek_record(&rest, &head) && head.type < FIRST_TOOL_RECORD && !is_loss(head.type);
             taken++)
            cursor_take(&rest, head.size);
        if (taken)
            TRY(perf_data_feed_records(feed, in->next, in->left - rest.left, taken));
        *count += taken;
        *in = rest;
        if (!peek_record(in, &head) || !is_loss(head.type))
            return NULL;
        TRY(perf_data_feed_loss(feed, cursor_take(in, head.size), head.size));
        ++*count;
    }
}

static struct error *take_inflated(struct perf_data_records *records)
{
    struct cursor in = cursor_over(records->inflated.bytes, records->inflated.size);
    struct perf_event_header head;
    for (;;) {
        TRY(take_kernel_records(records->feed, &in, &records->inflated_records));
        if (!peek_record(&in, &head))
            break;
        if (head.type == RECORD_ROUND)
            TRY(perf_data_feed_round(records->feed));
        cursor_take(&in, head.size);
        records->inflated_records++;
    }
    if (!may_be_record(in))
        return error_new("a compressed record is malformed");
    keep_rest(&records->inflated, in);
    return NULL;
}

static bool is_bomb(const struct perf_data_records *records)
{
    return records->inflated_bytes > FREE_BYTES + MOST_BYTES_PER_BYTE * records->compressed_bytes ||
           records->inflated_records >
               FREE_RECORDS + MOST_RECORDS_PER_BYTE * records->compressed_bytes;
}

static struct error *inflate(struct perf_data_records *records, struct cursor payload)
{
    if (payload.failed)
        return error_new("a compressed record is malformed");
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
        records->compressed_bytes += in.pos - before;
        records->inflated_bytes += out.pos;
        records->inflated.size += out.pos;
        TRY(take_inflated(records));
        if (is_bomb(records))
            return error_new("it inflates to more than any recording does");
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
        return perf_data_feed_round(records->feed);
    case RECORD_COMPRESSED:
        return inflate(records, body);
    case RECORD_COMPRESSED_PADDED:
        return inflate(records, cursor_slice(&body, cursor_u64(&body)));
    case RECORD_EVENT:
        return take_event(records->header, body);
    case RECORD_FEATURE: {
        uint64_t feature = cursor_u64(&body);
        return perf_data_add_feature(records->header, feature, body);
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
    TRY(error_context(take_kernel_records(records->feed, in, &count), "after offset %" PRIu64,
                      records->offset));
    records->offset += before - in->left;

    struct perf_event_header head;
    if (!peek_record(in, &head))
        return NULL;
    struct cursor body = cursor_slice(in, head.size);
    cursor_take(&body, HEADER_SIZE);
    if (head.type == RECORD_TRACE_KIND && cursor_u32(&body) == TRACE_KIND_ARM_SPE)
        return spe_error();
    TRY(error_context(take_tool_record(records, head.type, body), "at offset %" PRIu64,
                      records->offset));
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
                                     int fd, uint64_t size, bool *whole)
{
    buffer_append(&records->input, prefix.next, prefix.left);
    TRY(take_input(records));
    while (size && !records->at_messages) {
        ssize_t got =
            read(fd, buffer_reserve(&records->input, READ_SIZE), min_u64(size, READ_SIZE));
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
    *whole = !records->input.size && !records->inflated.size && !records->to_skip;
    return NULL;
}
