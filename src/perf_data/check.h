// Checks the kernel's records as they are read, while their place in the file is still known.
#pragma once

#include "pagesnoop/base/units.h"
#include "perf_data/header.h"

// For messages: "MMAP2", or "type 77".
struct short_text perf_data_record_name(uint32_t type);

// Takes a whole record. `time` may be NULL; it is set to 0 if the record has none.
MUST_CHECK struct error *perf_data_check_record(struct perf_data_header *header,
                                                const struct perf_event_header *head,
                                                const uint8_t *record, uint64_t *time);
