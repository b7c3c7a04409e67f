// Recognises events that perf opened, so that the same decoders can read their samples.
#pragma once

#include "pagesnoop/perf/cpu_model.h"
#include "pagesnoop/source/source.h"

// For events that none of our sources would have opened. It has no plan.
extern const struct source source_perf;

// Returns the decoder, or NULL for an event that only accompanies others. `pmu` is the name of the
// attr's type, or "". The description gets a name only if we have one of our own for the event.
const struct source *foreign_event_identify(const struct perf_event_attr *attr, const char *pmu,
                                            const struct cpu_model *cpu, struct event *description);
// Whether the samples have room for a data address.
bool foreign_event_has_addresses(const struct perf_event_attr *attr, const struct source *source);
// Whether the hardware passed over ops without counting them, so that periods do not weigh samples.
bool foreign_event_is_prefiltered(const struct perf_event_attr *attr, const struct source *source);
