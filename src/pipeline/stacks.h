// Turns a sample's call chain and stack bytes into published frames. The bytes go no further.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/code/control_flow.h"
#include "pagesnoop/code/unwinder.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/perf/record.h"
#include "pipeline/deferred_chains.h"
#include "pipeline/goroutines.h"
#include "pipeline/process_view.h"
#include "pipeline/stack_cuts.h"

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
    struct map derived_rules; // by file and offset
    struct deferred_chains deferred;
    struct goroutines goroutines;
    struct stack_cuts cuts;
};

void stacks_init(struct stacks *stacks, struct publisher *publisher, struct inspector *inspector,
                 struct code_library *code);
void stacks_deinit(struct stacks *stacks);

// Sets the sample's stack, if the record has one, and then its site, which may depend on the
// caller.
void stacks_take(struct stacks *stacks, struct tracked_process *process,
                 const struct perf_record *record, struct sample *sample);
// The frame of the instruction that the record was taken at, or 0 if it has no stack.
uint64_t stacks_take_origin(struct stacks *stacks, struct tracked_process *process,
                            const struct perf_record *record);

// Call it about once a second, and with `last` at the end.
void stacks_tidy(struct stacks *stacks, bool last);
