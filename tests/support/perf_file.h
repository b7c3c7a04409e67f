// Builds the kernel's records, rings and perf.data files, for tests to read back.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/perf/record.h"

// Who was running, and when.
struct stamp {
    uint64_t id, time;
    uint32_t pid, cpu; // the thread is the main one
};

struct sample_fields {
    struct stamp stamp;
    bool kernel;
    uint64_t ip, address, period, weight, data_source, cgroup, page_size;
    const void *raw;
    uint32_t raw_size; // 4 more than a multiple of 8
};

void put_u32(struct buffer *out, uint32_t value);
void put_u64(struct buffer *out, uint64_t value);
// Returns what end_record needs.
size_t begin_record(struct buffer *out, uint32_t type, uint16_t misc);
void end_record(struct buffer *out, size_t start);

// Fields that the parser skips are filled with patterns that no test expects. User registers hold
// 1000 plus their bit number.
void put_sample(struct buffer *out, const struct perf_event_attr *attr,
                const struct sample_fields *fields);
void put_mmap(struct buffer *out, const struct perf_event_attr *attr, struct stamp stamp,
              uint64_t start, uint64_t length, const char *name);
void put_comm(struct buffer *out, const struct perf_event_attr *attr, struct stamp stamp,
              const char *name);
// `type` is PERF_RECORD_LOST or PERF_RECORD_LOST_SAMPLES.
void put_loss(struct buffer *out, const struct perf_event_attr *attr, struct stamp stamp,
              uint32_t type, uint64_t count);

// The raw data of an IBS op sample.
struct __attribute__((packed)) ibs_raw {
    uint32_t capabilities;
    uint64_t control, ip, data, data2, data3, address, physical_address;
};

// A control page and `data_size` bytes. Free it.
struct perf_event_mmap_page *ring_memory_create(size_t data_size);
// Writes as the kernel does. False if there is no room.
bool ring_memory_write(struct perf_event_mmap_page *control, const void *bytes, size_t size);

// perf's own records, for a stream that starts with put_pipe_header.
void put_pipe_header(struct buffer *out);
void put_event(struct buffer *out, const struct perf_event_attr *attr, uint64_t id);
void put_string_feature(struct buffer *out, uint64_t feature, const char *text);
void put_pmu_feature(struct buffer *out, uint32_t type, const char *name);
void put_round(struct buffer *out);
// Compresses `records` as one stream, cut into records of `type` with `piece` bytes of it each.
void put_compressed(struct buffer *out, uint32_t type, const struct buffer *records, size_t piece);

// A seekable file of one event, whose attr is cut or padded to `attr_size`.
void put_seekable_file(struct buffer *out, const struct perf_event_attr *attr, size_t attr_size,
                       const struct buffer *records);
