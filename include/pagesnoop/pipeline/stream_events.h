// The perf events of one stream, and which of them a record belongs to. All zeros has none.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/source/source.h"

struct pipeline_event {
    struct perf_event_attr attr;
    const struct source *source; // NULL for an event that takes no samples
    struct event description;    // the pipeline publishes it; strings must outlive the pipeline
    bool shows_origins;          // its records are faults, with their stacks
    enum stall_edge edge;
};

struct stream_event {
    struct pipeline_event given;
    void *decoder; // one for all events of a source
    bool owns_decoder;
};

struct stream_events {
    VECTOR(struct stream_event) all;
    struct map index_of_id;
};

void stream_events_deinit(struct stream_events *events);
// Returns the event's index. Events of one source and name are published as one.
size_t stream_events_add(struct stream_events *events, const struct pipeline_event *event,
                         const char *cpu_id, struct publisher *publisher);
void stream_events_add_id(struct stream_events *events, uint64_t id, size_t index);
// Records with no id or with id 0, and side-band records with an unknown one, are the first
// event's.
MUST_CHECK struct error *stream_events_find(const struct stream_events *events,
                                            const struct perf_event_header *header,
                                            const uint8_t *record, size_t *index);
