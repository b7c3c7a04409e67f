#include "support/perf_file.h"

#include "pagesnoop/base/alloc.h"

#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

#define FILLER UINT64_C(0xf1f1f1f1f1f1f1f1)

enum {
    CONTROL_SIZE = 4096
};

void put_u32(struct buffer *out, uint32_t value)
{
    buffer_append(out, &value, sizeof(value));
}

void put_u64(struct buffer *out, uint64_t value)
{
    buffer_append(out, &value, sizeof(value));
}

static void put_if(struct buffer *out, uint64_t present, uint64_t value)
{
    if (present)
        put_u64(out, value);
}

static void put_fillers(struct buffer *out, size_t count)
{
    while (count--)
        put_u64(out, FILLER);
}

static void put_zeros(struct buffer *out, size_t size)
{
    memset(buffer_reserve(out, size + 1), 0, size);
    out->size += size;
}

static size_t padded_size(const char *text)
{
    return align_up(strlen(text) + 1, 8);
}

static void put_padded(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
    put_zeros(out, padded_size(text) - strlen(text));
}

size_t begin_record(struct buffer *out, uint32_t type, uint16_t misc)
{
    buffer_append(out, &(struct perf_event_header){type, misc, 0}, 8);
    return out->size - 8;
}

void end_record(struct buffer *out, size_t start)
{
    uint16_t size = (uint16_t)(out->size - start);
    memcpy(out->bytes + start + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

static uint64_t pid_and_tid(struct stamp stamp)
{
    return (uint64_t)stamp.pid << 32 | stamp.pid;
}

static void put_counters(struct buffer *out, uint64_t format)
{
    size_t counters = format & PERF_FORMAT_GROUP ? 2 : 1;
    put_if(out, format & PERF_FORMAT_GROUP, counters);
    put_if(out, format & PERF_FORMAT_TOTAL_TIME_ENABLED, FILLER);
    put_if(out, format & PERF_FORMAT_TOTAL_TIME_RUNNING, FILLER);
    while (counters--) {
        put_u64(out, FILLER);
        put_if(out, format & PERF_FORMAT_ID, FILLER);
        put_if(out, format & PERF_FORMAT_LOST, FILLER);
    }
}

static void put_registers(struct buffer *out, uint64_t mask)
{
    put_u64(out, mask ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_NONE);
    for (unsigned bit = 0; bit < 64; bit++)
        put_if(out, mask >> bit & 1, 1000 + bit);
}

static void put_variable_fields(struct buffer *out, const struct perf_event_attr *attr,
                                const struct sample_fields *fields)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_READ)
        put_counters(out, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        put_u64(out, 3);
        put_fillers(out, 3);
    }
    if (type & PERF_SAMPLE_RAW) {
        put_u32(out, fields->raw ? fields->raw_size : 4);
        buffer_append(out, fields->raw ?: "\0\0\0", fields->raw ? fields->raw_size : 4);
    }
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        put_u64(out, 2);
        put_if(out, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX, FILLER);
        put_fillers(out, attr->branch_sample_type & 1 << 19 ? 8 : 6);
    }
    if (type & PERF_SAMPLE_REGS_USER)
        put_registers(out, attr->sample_regs_user);
    if (type & PERF_SAMPLE_STACK_USER) {
        put_u64(out, attr->sample_stack_user);
        put_fillers(out, attr->sample_stack_user / 8);
        put_if(out, attr->sample_stack_user, FILLER);
    }
}

void put_sample(struct buffer *out, const struct perf_event_attr *attr,
                const struct sample_fields *fields)
{
    uint64_t type = attr->sample_type;
    size_t start = begin_record(out, PERF_RECORD_SAMPLE,
                                (fields->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                                    PERF_RECORD_MISC_EXACT_IP);
    put_if(out, type & PERF_SAMPLE_IDENTIFIER, fields->stamp.id);
    put_if(out, type & PERF_SAMPLE_IP, fields->ip);
    put_if(out, type & PERF_SAMPLE_TID, pid_and_tid(fields->stamp));
    put_if(out, type & PERF_SAMPLE_TIME, fields->stamp.time);
    put_if(out, type & PERF_SAMPLE_ADDR, fields->address);
    put_if(out, type & PERF_SAMPLE_ID, fields->stamp.id);
    put_if(out, type & PERF_SAMPLE_STREAM_ID, FILLER);
    put_if(out, type & PERF_SAMPLE_CPU, fields->stamp.cpu);
    put_if(out, type & PERF_SAMPLE_PERIOD, fields->period);
    put_variable_fields(out, attr, fields);
    if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        put_u64(out, FILLER << 32 | fields->weight);
    else
        put_if(out, type & PERF_SAMPLE_WEIGHT, fields->weight);
    put_if(out, type & PERF_SAMPLE_DATA_SRC, fields->data_source);
    put_if(out, type & PERF_SAMPLE_TRANSACTION, FILLER);
    if (type & PERF_SAMPLE_REGS_INTR)
        put_registers(out, attr->sample_regs_intr);
    put_if(out, type & PERF_SAMPLE_PHYS_ADDR, FILLER);
    put_if(out, type & PERF_SAMPLE_CGROUP, fields->cgroup);
    put_if(out, type & PERF_SAMPLE_DATA_PAGE_SIZE, fields->page_size);
    put_if(out, type & PERF_SAMPLE_CODE_PAGE_SIZE, FILLER);
    if (type & PERF_SAMPLE_AUX) {
        put_u64(out, 16);
        put_fillers(out, 2);
    }
    end_record(out, start);
}

static void end_with_trailer(struct buffer *out, size_t start, const struct perf_event_attr *attr,
                             struct stamp stamp)
{
    uint64_t type = attr->sample_id_all ? attr->sample_type : 0;
    put_if(out, type & PERF_SAMPLE_TID, pid_and_tid(stamp));
    put_if(out, type & PERF_SAMPLE_TIME, stamp.time);
    put_if(out, type & PERF_SAMPLE_ID, stamp.id);
    put_if(out, type & PERF_SAMPLE_STREAM_ID, FILLER);
    put_if(out, type & PERF_SAMPLE_CPU, stamp.cpu);
    put_if(out, type & PERF_SAMPLE_IDENTIFIER, stamp.id);
    end_record(out, start);
}

void put_mmap(struct buffer *out, const struct perf_event_attr *attr, struct stamp stamp,
              uint64_t start, uint64_t length, const char *name)
{
    size_t record =
        begin_record(out, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA);
    put_u64(out, pid_and_tid(stamp));
    put_u64(out, start);
    put_u64(out, length);
    put_zeros(out, 32); // the offset and the file's identity
    put_u32(out, PROT_READ | PROT_WRITE);
    put_u32(out, MAP_PRIVATE);
    put_padded(out, name);
    end_with_trailer(out, record, attr, stamp);
}

void put_comm(struct buffer *out, const struct perf_event_attr *attr, struct stamp stamp,
              const char *name)
{
    size_t start = begin_record(out, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC);
    put_u64(out, pid_and_tid(stamp));
    put_padded(out, name);
    end_with_trailer(out, start, attr, stamp);
}

void put_loss(struct buffer *out, const struct perf_event_attr *attr, struct stamp stamp,
              uint32_t type, uint64_t count)
{
    size_t start = begin_record(out, type, 0);
    put_if(out, type == PERF_RECORD_LOST, stamp.id);
    put_u64(out, count);
    end_with_trailer(out, start, attr, stamp);
}

struct perf_event_mmap_page *ring_memory_create(size_t data_size)
{
    struct perf_event_mmap_page *control = xcalloc(1, CONTROL_SIZE + data_size);
    control->data_offset = CONTROL_SIZE;
    control->data_size = data_size;
    return control;
}

bool ring_memory_write(struct perf_event_mmap_page *control, const void *bytes, size_t size)
{
    uint64_t head = control->data_head;
    if (head - __atomic_load_n(&control->data_tail, __ATOMIC_ACQUIRE) + size > control->data_size)
        return false;
    uint8_t *data = (uint8_t *)control + control->data_offset;
    for (size_t i = 0; i < size; i++)
        data[(head + i) % control->data_size] = ((const uint8_t *)bytes)[i];
    __atomic_store_n(&control->data_head, head + size, __ATOMIC_RELEASE);
    return true;
}

void put_pipe_header(struct buffer *out)
{
    buffer_append(out, "PERFILE2", 8);
    put_u64(out, 16);
}

void put_event(struct buffer *out, const struct perf_event_attr *attr, uint64_t id)
{
    struct perf_event_attr sized = *attr;
    sized.size = sizeof(sized);
    size_t start = begin_record(out, 64, 0);
    buffer_append(out, &sized, sizeof(sized));
    put_u64(out, id);
    end_record(out, start);
}

static void end_with_string(struct buffer *out, size_t start, const char *text)
{
    put_u32(out, (uint32_t)padded_size(text));
    put_padded(out, text);
    end_record(out, start);
}

void put_string_feature(struct buffer *out, uint64_t feature, const char *text)
{
    size_t start = begin_record(out, 80, 0);
    put_u64(out, feature);
    end_with_string(out, start, text);
}

void put_pmu_feature(struct buffer *out, uint32_t type, const char *name)
{
    size_t start = begin_record(out, 80, 0);
    put_u64(out, 16);
    put_u32(out, 1);
    put_u32(out, type);
    end_with_string(out, start, name);
}

void put_round(struct buffer *out)
{
    end_record(out, begin_record(out, 68, 0));
}

void put_compressed(struct buffer *out, uint32_t type, const struct buffer *records, size_t piece)
{
    size_t room = ZSTD_compressBound(records->size);
    AUTO_FREE uint8_t *packed = xmalloc(room);
    size_t size = ZSTD_compress(packed, room, records->bytes, records->size, 1);
    for (size_t at = 0; at < size; at += piece) {
        size_t length = min_u64(piece, size - at);
        size_t start = begin_record(out, type, 0);
        put_if(out, type == 83, length);
        buffer_append(out, packed + at, length);
        if (type == 83)
            put_zeros(out, align_up(length, 8) - length);
        end_record(out, start);
    }
}

void put_seekable_file(struct buffer *out, const struct perf_event_attr *attr, size_t attr_size,
                       const struct buffer *records)
{
    const uint64_t header_size = 104;
    uint64_t entry_size = attr_size + 16;
    uint64_t header[] = {
        header_size, entry_size, header_size, entry_size, header_size + entry_size, records->size};
    buffer_append(out, "PERFILE2", 8);
    buffer_append(out, header, sizeof(header));
    put_zeros(out, 48); // an unused section, and no features
    size_t known = min_u64(attr_size, sizeof(*attr));
    buffer_append(out, attr, known);
    put_zeros(out, entry_size - known);
    buffer_append(out, records->bytes, records->size);
}
