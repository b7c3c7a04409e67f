// x86 instructions in a trace.
#pragma once

#include "pagesnoop/source/recovery/trace.h"
#include "pagesnoop/source/x86/instruction.h"
#include "source/x86/registers.h"

// Of general registers or parts of them. Any other register reads as opaque.
term_id trace_read(struct trace *trace, ZydisRegister name);
void trace_write(struct trace *trace, ZydisRegister name, term_id value);

// The address of a memory operand, less its segment's base, for an instruction that is about to
// run.
term_id trace_address(struct trace *trace, const struct instruction *instruction,
                      const ZydisDecodedOperand *operand);
// The last element that a string instruction touched, once it has run.
term_id trace_last_element(struct trace *trace, const struct instruction *instruction,
                           const ZydisDecodedOperand *operand);

// Runs one instruction, after which the one at `next_offset` runs.
void x86_trace_run(struct trace *trace, const struct instruction *instruction, size_t next_offset);
