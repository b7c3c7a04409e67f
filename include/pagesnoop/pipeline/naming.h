// Names the code and the data of a sample, and learns from them what anonymous mappings are for.
#pragma once

#include "pagesnoop/pipeline/process.h"

// Sets the site and the variable, where they are among `columns`.
void name_sample(struct code_library *code, struct tracked_process *process, uint32_t columns,
                 struct sample *sample);
// Marks a thread's stack, if the sampled address lies near the stack pointer of an x86 record.
void recognise_stack(struct tracked_process *process, const struct perf_sample *sample,
                     uint64_t address);
