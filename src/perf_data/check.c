#include "perf_data/check.h"

#include "pagesnoop/perf/record.h"

#include <stdio.h>

// Without these, all samples of an event are laid out alike.
#define VARYING_FIELDS                                                                       \
    (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | \
     PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_AUX)

struct short_text perf_data_record_name(uint32_t type)
{
#define NAME(type) [PERF_RECORD_##type] = #type
    static const char *const names[] = {
        NAME(MMAP), NAME(LOST),   NAME(COMM),  NAME(EXIT),         NAME(THROTTLE), NAME(UNTHROTTLE),
        NAME(FORK), NAME(SAMPLE), NAME(MMAP2), NAME(LOST_SAMPLES), NAME(CGROUP)};
#undef NAME
    struct short_text name;
    if (type < ARRAY_SIZE(names) && names[type])
        (void)snprintf(name.text, sizeof(name.text), "%s", names[type]);
    else
        (void)snprintf(name.text, sizeof(name.text), "type %u", type);
    return name;
}

// As in the pipeline, the first event takes the records that name no other.
static struct perf_data_event *event_of(struct perf_data_header *header,
                                        const struct perf_event_header *head, const uint8_t *record)
{
    struct perf_data_event *first = header->events.items;
    uint64_t id = header->events.count > 1 ? perf_record_id(&first->attr, record, head->size) : 0;
    const union map_value *index = id ? map_find(&header->event_of_id, id, 0) : NULL;
    if (index)
        return first + index->number;
    return id && head->type == PERF_RECORD_SAMPLE ? NULL : first;
}

static bool parses(struct perf_data_event *event, const struct perf_event_header *head,
                   const uint8_t *bytes)
{
    struct perf_record record;
    if (!perf_record_parse(&event->attr, bytes, head->size, &record))
        return false;
    if (head->type == PERF_RECORD_SAMPLE && !(event->attr.sample_type & VARYING_FIELDS))
        event->sample_size = head->size;
    return true;
}

struct error *perf_data_check_record(struct perf_data_header *header,
                                     const struct perf_event_header *head, const uint8_t *record,
                                     uint64_t *time)
{
    if (!header->events.count)
        return error_new("no event is described before it");
    struct perf_data_event *event = event_of(header, head, record);
    if (!event)
        return error_new("it belongs to no known event");
    bool is_usual = head->type == PERF_RECORD_SAMPLE && head->size == event->sample_size;
    if (!is_usual && !parses(event, head, record))
        return error_new("its %u bytes do not hold the fields that it should have", head->size);
    if (time)
        *time = perf_record_time(&event->attr, record, head->size);
    return NULL;
}
