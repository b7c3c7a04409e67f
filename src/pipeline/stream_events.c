#include "pagesnoop/pipeline/stream_events.h"

#include <string.h>

void stream_events_deinit(struct stream_events *events)
{
    VECTOR_FOR_EACH(event, &events->all)
        if (event->owns_decoder)
            event->given.source->destroy(event->decoder);
    VECTOR_FREE(&events->all);
    map_deinit(&events->index_of_id);
}

size_t stream_events_add(struct stream_events *events, const struct pipeline_event *event,
                         const char *cpu_id, struct publisher *publisher)
{
    struct stream_event added = {.given = *event};
    struct event *description = &added.given.description;
    description->id = 0;
    VECTOR_FOR_EACH(earlier, &events->all) {
        if (!event->source || earlier->given.source != event->source)
            continue;
        added.decoder = earlier->decoder;
        if (!strcmp(earlier->given.description.name, description->name))
            description->id = earlier->given.description.id;
    }
    if (event->source && !description->id)
        publish_fact(publisher, FACT_EVENT, description);
    added.owns_decoder = event->source && event->source->create && !added.decoder;
    if (added.owns_decoder)
        added.decoder = event->source->create(cpu_id);
    VECTOR_PUSH(&events->all, added);
    return events->all.count - 1;
}

void stream_events_add_id(struct stream_events *events, uint64_t id, size_t index)
{
    map_slot(&events->index_of_id, id, 0)->number = index;
}

struct error *stream_events_find(const struct stream_events *events,
                                 const struct perf_event_header *header, const uint8_t *record,
                                 size_t *index)
{
    if (!events->all.count)
        return error_new("a perf record belongs to no event");
    uint64_t id = events->all.count > 1
                      ? perf_record_id(&events->all.items[0].given.attr, record, header->size)
                      : 0;
    const union map_value *known = id ? map_find(&events->index_of_id, id, 0) : NULL;
    if (id && !known && header->type == PERF_RECORD_SAMPLE)
        return error_new("a sample belongs to no known event");
    *index = known ? known->number : 0;
    return NULL;
}
