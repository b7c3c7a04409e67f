// The rules that a recorded stream obeys. The reader applies them so that sinks can trust it, and
// the writer so that it never stores what the reader would refuse.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/fact.h"
#include "pagesnoop/model/sample.h"

// All zeros is the start of a stream.
struct rules {
    bool started, ended;
    bool is_decoded; // the samples are the timer's
    uint64_t last_id[FACT_KIND_COUNT];
    uint64_t warnings;
};

// Also notes what the fact defines.
MUST_CHECK struct error *rules_check_fact(struct rules *rules, enum fact_kind kind,
                                          const void *fact);
// Whether the stream is between its header and its end.
MUST_CHECK struct error *rules_check_open(const struct rules *rules);
MUST_CHECK struct error *rules_check_column(const struct rules *rules, enum sample_column column,
                                            const uint64_t *values, size_t count);
const char *column_name(enum sample_column column);

// For CAUSE_UNREPORTED, which has no number of its own in a recording.
void causes_rename(uint64_t *causes, size_t count, enum cause from, enum cause to);

// The kind of fact whose ids the column holds, or 0.
enum fact_kind column_refers_to(enum sample_column column);
