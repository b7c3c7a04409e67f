#include "pipeline/fault_pairs.h"

#include <stdlib.h>

struct fault_start {
    uint64_t time; // 0 once it has ended
    uint64_t ip, address, page_size;
    uint32_t cpu;
};

void fault_pairs_deinit(struct fault_pairs *pairs)
{
    map_free_all(&pairs->threads);
}

void fault_pairs_start(struct fault_pairs *pairs, const struct perf_record *record)
{
    const struct perf_sample *fault = &record->sample;
    struct fault_start *start = map_pointer_again(&pairs->threads, record->tid, 0)
                                    ?: map_record(&pairs->threads, record->tid, 0, sizeof(*start));
    pairs->untimed += start->time != 0;
    *start = (struct fault_start){record->time, fault->ip, fault->address, fault->data_page_size,
                                  record->cpu};
}

// An end and the next start may both have been lost, and a thread can fault at one place again and
// again. A ring tells of its loss before its next record, but another CPU's ring may do so too
// late.
static bool belong_together(const struct fault_pairs *pairs, const struct fault_start *start,
                            const struct perf_record *end)
{
    return start->address == end->sample.address && start->ip == end->sample.ip &&
           start->time <= end->time && (start->cpu == end->cpu || start->time > pairs->doubt_until);
}

bool fault_pairs_end(struct fault_pairs *pairs, const struct perf_record *record, bool is_major,
                     struct sample *stall)
{
    struct fault_start *start = map_pointer_again(&pairs->threads, record->tid, 0);
    bool is_paired = start && start->time && belong_together(pairs, start, record);
    pairs->untimed += !is_paired;
    if (is_paired) {
        bool has_sizes = record->sample.sample_type & PERF_SAMPLE_DATA_PAGE_SIZE;
        stall->period = max_u64(record->time - start->time, 1);
        stall->address = start->address;
        stall->accuracy = ACCURACY_EXACT;
        stall->page_shift = log2_u64(record->sample.data_page_size);
        stall->earlier_shift = log2_u64(start->page_size);
        stall->fault = is_major           ? FAULT_MAJOR
                       : start->page_size ? FAULT_PROTECTION
                       : has_sizes        ? FAULT_MISSING
                                          : FAULT_UNKNOWN;
    }
    if (start)
        start->time = 0;
    return is_paired;
}

void fault_pairs_note(struct fault_pairs *pairs, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_LOST) {
        // Their ends will be counted as untimed. This also forgets threads whose exit was lost.
        map_free_all(&pairs->threads);
    } else if (record->type == PERF_RECORD_EXIT) {
        struct fault_start *start = map_pointer(&pairs->threads, record->task.tid, 0);
        pairs->untimed += start && start->time;
        free(start);
        map_remove(&pairs->threads, record->task.tid, 0);
    }
}
