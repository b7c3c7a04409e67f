// The kernel's perf records, parsed. Strings and raw bytes point into the record.
#pragma once

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/util.h"

#include <linux/perf_event.h>

// Fields that the event does not sample are 0.
struct perf_sample {
    uint64_t sample_type;
    uint64_t ip, address;
    uint64_t period; // the attr's own where the record has none
    uint64_t weight; // the access latency alone
    uint64_t data_source;
    uint64_t cgroup;
    uint64_t data_page_size, code_page_size;
    const uint8_t *raw;
    uint32_t raw_size;
    struct cursor chain;   // of 64-bit addresses and PERF_CONTEXT_ marks, the innermost first
    struct cursor stack;   // a copy of the user stack, from its pointer up
    uint64_t register_abi; // 0 if there are no user registers
    uint64_t register_mask;
    uint64_t registers[64]; // by their bits in the mask; the others are not set
};

struct perf_mmap {
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor; // 0, like the inode, in the old record type and beside a build id
    uint64_t inode;
    uint32_t protection, flags;
    bool has_flags; // false for the old record type, and for early kernels' new one
    const uint8_t *build_id;
    uint8_t build_id_size;
    const char *name;
};

struct perf_comm {
    uint32_t pid, tid;
    bool exec;
    const char *name;
};

struct perf_task {
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct perf_cgroup {
    uint64_t id;
    const char *path;
};

struct perf_deferred_chain {
    uint64_t cookie;
    struct cursor chain; // in user mode, without a mark
};

// Older headers lack these two.
#define RECORD_DEFERRED_CHAIN 22
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

#define PERF_NO_CPU UINT32_MAX

struct perf_record {
    uint32_t type; // PERF_RECORD_MMAP2 for both kinds of mmap record
    uint16_t misc;
    // From the sample, or from the trailer of any other record: who was running, and when.
    uint32_t pid, tid, cpu;
    uint64_t time, id;
    union {
        struct perf_sample sample;
        struct perf_mmap mmap;
        struct perf_comm comm;
        struct perf_task task; // PERF_RECORD_FORK and PERF_RECORD_EXIT
        struct perf_cgroup cgroup;
        struct perf_deferred_chain deferred;
        uint64_t lost; // PERF_RECORD_LOST and PERF_RECORD_LOST_SAMPLES
    };
};

// Parses one whole record, header included, of an event with this attr. False if it is malformed.
// A type that is not listed above gets the common fields only.
bool perf_record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
                       struct perf_record *record);

// Parses the record at the cursor, and steps over it. False at the end, or if it is malformed.
bool perf_record_next(const struct perf_event_attr *attr, struct cursor *in,
                      struct perf_record *record);

// Cheap looks into a record, for choosing its attr and for ordering; 0 where it has no such field.
// For the id, any attr of the stream will do.
uint64_t perf_record_id(const struct perf_event_attr *attr, const void *bytes, size_t size);
uint64_t perf_record_time(const struct perf_event_attr *attr, const void *bytes, size_t size);

// `index` is the register's bit in the mask. False if it was not sampled.
static inline bool perf_sample_register(const struct perf_sample *sample, unsigned index,
                                        uint64_t *value)
{
    if (index >= ARRAY_SIZE(sample->registers) || !(sample->register_mask >> index & 1))
        return false;
    *value = sample->registers[index];
    return true;
}
