// Lends a tracked process to a source.
#pragma once

#include "pagesnoop/pipeline/inspector.h"
#include "pagesnoop/source/source.h"

struct process_view {
    struct target_view view;
    struct inspector *inspector;
    struct code_library *code;
    struct tracked_process *process;
};

void process_view_init(struct process_view *view, struct inspector *inspector,
                       struct code_library *code);
struct target_view *process_view_of(struct process_view *view, struct tracked_process *process);
