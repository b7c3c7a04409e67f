// A64 instructions in a trace. Both take the instruction's offset in the trace's listing.
#pragma once

#include "pagesnoop/source/arm64/instruction.h"
#include "pagesnoop/source/recovery/trace.h"

// The address of an access that is about to run, with its tag byte.
term_id arm64_trace_address(struct trace *trace, const struct arm64_access *access, size_t offset);
// Runs one instruction, after which the one at `next_offset` runs.
void arm64_trace_run(struct trace *trace, const struct arm64_instruction *instruction,
                     size_t offset, size_t next_offset);
