#include "pagesnoop/perf/record.h"

#include "pagesnoop/base/cursor.h"

enum {
    WORD = sizeof(uint64_t),
    HEADER_SIZE = sizeof(struct perf_event_header),
    BRANCH_ENTRY_SIZE = 3 * WORD,
    BUILD_ID_LIMIT = 20,
    BRANCH_COUNTERS = 1 << 19, // PERF_SAMPLE_BRANCH_COUNTERS, which older headers lack
};

// The fields that every other record ends with, under sample_id_all.
#define TRAILER_FIELDS                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

// The fields between PERIOD and WEIGHT, whose lengths vary.
#define VARIABLE_FIELDS                                                                      \
    (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | \
     PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

// Without the popcnt instruction this beats the library call for the few bits in question.
static inline size_t words_for(uint64_t bits)
{
    size_t count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

static inline uint64_t take_if(struct cursor *in, uint64_t present)
{
    return present ? cursor_u64(in) : 0;
}

static void skip_array(struct cursor *in, uint64_t count, size_t item_size)
{
    if (count > in->left / item_size)
        cursor_fail(in);
    else
        cursor_take(in, count * item_size);
}

static void skip_counter_values(struct cursor *in, uint64_t format)
{
    uint64_t counters = format & PERF_FORMAT_GROUP ? cursor_u64(in) : 1;
    uint64_t times = format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
    skip_array(in, words_for(times), WORD);
    skip_array(in, counters, WORD * (1 + words_for(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

static void skip_branches(struct cursor *in, uint64_t branch_type)
{
    uint64_t count = cursor_u64(in);
    take_if(in, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
    skip_array(in, count, BRANCH_ENTRY_SIZE + (branch_type & BRANCH_COUNTERS ? WORD : 0));
}

static struct cursor take_chain(struct cursor *in)
{
    uint64_t count = cursor_u64(in);
    return cursor_slice(in, min_u64(count, UINT32_MAX) * WORD);
}

static void parse_registers(uint64_t mask, struct cursor *in, struct perf_sample *sample)
{
    struct cursor words = *in; // a copy, which the stores below cannot alias
    sample->register_mask = mask;
    for (; mask; mask &= mask - 1)
        sample->registers[__builtin_ctzll(mask)] = cursor_u64(&words);
    *in = words;
}

static void parse_variable_fields(const struct perf_event_attr *attr, struct cursor *in,
                                  struct perf_sample *sample)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_READ)
        skip_counter_values(in, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        sample->chain = take_chain(in);
    if (type & PERF_SAMPLE_RAW) {
        sample->raw_size = cursor_u32(in);
        sample->raw = cursor_take(in, sample->raw_size);
    }
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(in, attr->branch_sample_type);
    if (type & PERF_SAMPLE_REGS_USER) {
        sample->register_abi = cursor_u64(in);
        if (sample->register_abi)
            parse_registers(attr->sample_regs_user, in, sample);
    }
    if (type & PERF_SAMPLE_STACK_USER) {
        uint64_t size = cursor_u64(in);
        sample->stack = cursor_slice(in, size);
        sample->stack.left = min_u64(sample->stack.left, take_if(in, size));
    }
}

static bool parse_sample(const struct perf_event_attr *attr, struct cursor in,
                         struct perf_record *record)
{
    uint64_t type = attr->sample_type;
    struct perf_sample *sample = &record->sample;
    sample->sample_type = type;
    record->id = take_if(&in, type & PERF_SAMPLE_IDENTIFIER);
    sample->ip = take_if(&in, type & PERF_SAMPLE_IP);
    if (type & PERF_SAMPLE_TID) {
        record->pid = cursor_u32(&in);
        record->tid = cursor_u32(&in);
    }
    record->time = take_if(&in, type & PERF_SAMPLE_TIME);
    sample->address = take_if(&in, type & PERF_SAMPLE_ADDR);
    if (type & PERF_SAMPLE_ID)
        record->id = cursor_u64(&in);
    take_if(&in, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU) {
        record->cpu = cursor_u32(&in);
        cursor_u32(&in);
    }
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = cursor_u64(&in);
    else // a frequency is no period: such samples weigh the same
        sample->period = attr->freq ? 1 : attr->sample_period;

    if (type & VARIABLE_FIELDS) {
        struct cursor rest = in; // a copy, so that `in` can stay in registers
        parse_variable_fields(attr, &rest, sample);
        in = rest;
    }

    sample->weight = take_if(&in, type & PERF_SAMPLE_WEIGHT_TYPE);
    if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        sample->weight &= UINT32_MAX;
    sample->data_source = take_if(&in, type & PERF_SAMPLE_DATA_SRC);
    take_if(&in, type & PERF_SAMPLE_TRANSACTION);
    if (take_if(&in, type & PERF_SAMPLE_REGS_INTR))
        cursor_take(&in, WORD * words_for(attr->sample_regs_intr));
    take_if(&in, type & PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup = take_if(&in, type & PERF_SAMPLE_CGROUP);
    sample->data_page_size = take_if(&in, type & PERF_SAMPLE_DATA_PAGE_SIZE);
    sample->code_page_size = take_if(&in, type & PERF_SAMPLE_CODE_PAGE_SIZE);
    if (type & PERF_SAMPLE_AUX)
        cursor_take(&in, cursor_u64(&in));
    return !in.failed;
}

// Reads the trailer and cuts it off `body`.
static bool parse_trailer(uint64_t type, struct cursor *body, struct perf_record *record)
{
    size_t size = WORD * words_for(type & TRAILER_FIELDS);
    if (size > body->left)
        return false;
    body->left -= size;
    struct cursor in = cursor_over(body->next + body->left, size);
    if (type & PERF_SAMPLE_TID) {
        record->pid = cursor_u32(&in);
        record->tid = cursor_u32(&in);
    }
    record->time = take_if(&in, type & PERF_SAMPLE_TIME);
    record->id = take_if(&in, type & PERF_SAMPLE_ID);
    take_if(&in, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU) {
        record->cpu = cursor_u32(&in);
        cursor_u32(&in);
    }
    if (type & PERF_SAMPLE_IDENTIFIER)
        record->id = cursor_u64(&in);
    return true;
}

static void parse_file_identity(struct cursor *in, uint16_t misc, struct perf_mmap *mmap)
{
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        mmap->build_id_size = (uint8_t)min_u64(cursor_u8(in), BUILD_ID_LIMIT);
        cursor_take(in, 3);
        mmap->build_id = cursor_take(in, BUILD_ID_LIMIT);
        return;
    }
    mmap->major = cursor_u32(in);
    mmap->minor = cursor_u32(in);
    mmap->inode = cursor_u64(in);
    cursor_u64(in); // the inode's generation
}

static void parse_mmap(struct cursor *in, struct perf_record *record)
{
    struct perf_mmap *mmap = &record->mmap;
    *mmap = (struct perf_mmap){.has_flags = record->type == PERF_RECORD_MMAP2};
    mmap->pid = cursor_u32(in);
    mmap->tid = cursor_u32(in);
    mmap->start = cursor_u64(in);
    mmap->length = cursor_u64(in);
    mmap->offset = cursor_u64(in);
    if (mmap->has_flags) {
        parse_file_identity(in, record->misc, mmap);
        // The first kernels with this record, and CentOS 7's, put the name here.
        struct cursor peek = *in;
        mmap->has_flags = cursor_u32(&peek) < ' ';
    }
    if (mmap->has_flags) {
        mmap->protection = cursor_u32(in);
        mmap->flags = cursor_u32(in);
    }
    mmap->name = cursor_string(in);
    record->type = PERF_RECORD_MMAP2;
}

static bool parse_sideband(const struct perf_event_attr *attr, struct cursor in,
                           struct perf_record *record)
{
    if (attr->sample_id_all && !parse_trailer(attr->sample_type, &in, record))
        return false;
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        parse_mmap(&in, record);
        break;
    case PERF_RECORD_COMM:
        record->comm.pid = cursor_u32(&in);
        record->comm.tid = cursor_u32(&in);
        record->comm.exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
        record->comm.name = cursor_string(&in);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->task.pid = cursor_u32(&in);
        record->task.parent_pid = cursor_u32(&in);
        record->task.tid = cursor_u32(&in);
        record->task.parent_tid = cursor_u32(&in);
        break;
    case PERF_RECORD_CGROUP:
        record->cgroup.id = cursor_u64(&in);
        record->cgroup.path = cursor_string(&in);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(&in); // the id of the next writer, which says nothing about what was lost
        record->lost = cursor_u64(&in);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        record->lost = cursor_u64(&in);
        break;
    case RECORD_DEFERRED_CHAIN:
        record->deferred.cookie = cursor_u64(&in);
        record->deferred.chain = take_chain(&in);
        break;
    default:
        break;
    }
    return !in.failed;
}

bool perf_record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
                       struct perf_record *record)
{
    struct perf_event_header header;
    struct cursor in = cursor_over(bytes, size);
    cursor_read(&in, &header, sizeof(header));
    if (in.failed || header.size < HEADER_SIZE || header.size > size)
        return false;
    in.left = header.size - HEADER_SIZE;

    // Field by field: zeroing the whole struct compiles to a slow `rep stos`.
    record->type = header.type;
    record->misc = header.misc;
    record->pid = record->tid = 0;
    record->cpu = PERF_NO_CPU;
    record->time = record->id = 0;
    if (header.type != PERF_RECORD_SAMPLE)
        return parse_sideband(attr, in, record);
    record->sample.raw = NULL;
    record->sample.raw_size = 0;
    record->sample.chain = record->sample.stack = (struct cursor){0};
    record->sample.register_abi = record->sample.register_mask = 0;
    return parse_sample(attr, in, record);
}

static inline bool is_sample(const void *bytes, size_t size)
{
    struct cursor in = cursor_over(bytes, size);
    return cursor_u32(&in) == PERF_RECORD_SAMPLE;
}

// The word that follows the fields in `before`.
static inline uint64_t sample_word(const void *bytes, size_t size, uint64_t before)
{
    struct cursor in = cursor_over(bytes, size);
    cursor_take(&in, HEADER_SIZE + WORD * words_for(before));
    return cursor_u64(&in);
}

// The word that only the fields in `after` follow.
static uint64_t trailer_word(const struct perf_event_attr *attr, const void *bytes, size_t size,
                             uint64_t after)
{
    size_t from_end = WORD * (1 + words_for(after));
    if (!attr->sample_id_all || size < HEADER_SIZE + from_end)
        return 0;
    struct cursor in = cursor_over((const uint8_t *)bytes + size - from_end, WORD);
    return cursor_u64(&in);
}

uint64_t perf_record_id(const struct perf_event_attr *attr, const void *bytes, size_t size)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_IDENTIFIER)
        return is_sample(bytes, size) ? sample_word(bytes, size, 0)
                                      : trailer_word(attr, bytes, size, 0);
    if (!(type & PERF_SAMPLE_ID))
        return 0;
    if (is_sample(bytes, size))
        return sample_word(
            bytes, size,
            type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
    return trailer_word(attr, bytes, size, type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
}

uint64_t perf_record_time(const struct perf_event_attr *attr, const void *bytes, size_t size)
{
    uint64_t type = attr->sample_type;
    if (!(type & PERF_SAMPLE_TIME))
        return 0;
    if (is_sample(bytes, size))
        return sample_word(bytes, size,
                           type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
    return trailer_word(attr, bytes, size,
                        type & TRAILER_FIELDS & ~(uint64_t)(PERF_SAMPLE_TID | PERF_SAMPLE_TIME));
}

bool perf_record_next(const struct perf_event_attr *attr, struct cursor *in,
                      struct perf_record *record)
{
    struct perf_event_header header = {0};
    struct cursor peek = *in;
    cursor_read(&peek, &header, sizeof(header));
    const uint8_t *bytes = header.size ? cursor_take(in, header.size) : NULL;
    return bytes && perf_record_parse(attr, bytes, header.size, record);
}
