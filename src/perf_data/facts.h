// Restates a perf.data header in the model's terms.
#pragma once

#include "pagesnoop/pipeline/pipeline.h"
#include "perf_data/header.h"

// How perf records data addresses. On AMD, `perf mem` of version 6.1 cannot open its event.
#define PERF_FOR_PEBS "perf mem record --data-page-size COMMAND"
#define PERF_FOR_IBS "perf record -e ibs_op/cnt_ctl=1/GH -d -W --data-page-size -a COMMAND"
#define PERF_FOR_FAULTS "perf record -e minor-faults -c 1 -d --data-page-size COMMAND"

// Describes the event at `index`. Free the description's name.
struct pipeline_event perf_data_describe_event(const struct perf_data_header *header, size_t index);

// Sends the header fact, and warnings about what the events cannot tell. `first_records` reveal the
// page size where the architecture has several. Free the copy that is returned.
struct header *perf_data_publish_header(const struct perf_data_header *header, const char *name,
                                        struct cursor first_records, struct publisher *publisher);

// Whether any event's samples have room for a data address.
bool perf_data_has_addresses(const struct perf_data_header *header);
