// Turns a sample's call chain and stack bytes into published frames. The bytes go no further.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/code/control_flow.h"
#include "pagesnoop/code/unwinder.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/perf/record.h"
#include "pipeline/deferred_chains.h"
#include "pipeline/process_view.h"

enum {
    PROLOGUE_VERDICTS = 4096
};

struct prologue_verdict {
    uint64_t process, address;
    bool keeps_frame_pointer;
};

struct stacks {
    struct unwind_target target;
    struct publisher *publisher;
    struct process_view view;
    struct map frames; // (parent, site and kind) to an id
    struct prologue_verdict *verdicts;
    struct control_flow code;
    struct deferred_chains deferred;
};

void stacks_init(struct stacks *stacks, struct publisher *publisher, struct inspector *inspector,
                 struct code_library *code);
void stacks_deinit(struct stacks *stacks);

// The frame that led to the instruction at `ip`, or 0 if the record has no stack. With an `ip` of
// 0, the frame of the instruction that the record was taken at.
uint64_t stacks_take(struct stacks *stacks, struct tracked_process *process,
                     const struct perf_record *record, uint64_t ip);

// Call it about once a second.
void stacks_tidy(struct stacks *stacks);
