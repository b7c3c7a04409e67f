// Names the code and the data of a placed sample, and learns from them what anonymous mappings are
// for. The ranges are those of the sample's instruction and address; either may be NULL.
#pragma once

#include "pipeline/process_view.h"

// Sets the site, and the array of a sample that is in no variable, where they are among `columns`.
// A site that came with the stack stays.
void name_sample(struct process_view *view, struct tracked_process *process, column_set columns,
                 const struct mapping_range *code, const struct mapping_range *data,
                 struct sample *sample);
// Marks a thread's stack, if the sampled address lies near the stack pointer.
void recognise_stack(const struct code_owner *owner, const struct mapping_range *data,
                     uint64_t address, uint64_t stack_pointer);
