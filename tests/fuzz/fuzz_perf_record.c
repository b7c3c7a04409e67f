// The input is an attr and then one record, which every hardware source then decodes.
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/source/foreign.h"

static void decode_with(const struct source *source, const struct perf_record *record)
{
    struct decode_request request = {.state = source->create ? source->create("") : NULL,
                                     .event = &(struct event){0},
                                     .record = record};
    struct sample sample = {0};
    if (!source->decode(&request, &sample) || sample.level >= LEVEL_COUNT ||
        sample.page_shift > 63 || !sample.address != (sample.cause != CAUSE_NONE))
        abort();
    if (source->destroy)
        source->destroy(request.state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    struct perf_event_attr attr;
    struct perf_record record;
    cursor_read(&in, &attr, sizeof(attr));
    uint64_t time = perf_record_time(&attr, in.next, in.left);
    perf_record_id(&attr, in.next, in.left);
    if (!perf_record_parse(&attr, in.next, in.left, &record))
        return 0;
    if (record.type == PERF_RECORD_MMAP2)
        free(xstrdup(record.mmap.name));
    if (record.type != PERF_RECORD_SAMPLE)
        return 0;
    if (record.time != time)
        abort();
    uint64_t value = 0;
    for (unsigned bit = 0; bit < 64; bit++)
        perf_sample_register(&record.sample, bit, &value);
    decode_with(&source_ibs, &record);
    decode_with(&source_pebs, &record);
    decode_with(&source_faults, &record);
    decode_with(&source_perf, &record);
    return 0;
}
