// Gives samples their mapping and page size, then has them named, and publishes them.
//
// Live, what we see of a process is some milliseconds younger than the sample. So a sample is held
// until the stream has caught up with the moment of the look: any record that came between, such
// as an exec or a new mapping at its address, then says that the look was at something else.
#pragma once

#include "pagesnoop/pipeline/inspector.h"
#include "pipeline/mappings.h"
#include "pipeline/process_view.h"

struct held_sample {
    struct sample sample;
    struct tracked_process *process;
    uint64_t time, stack_pointer;
    uint64_t observed_at; // 0 until the round ends
    bool is_watched;
    // Of its address and its instruction, at its time. Each holds a reference to its mapping, or
    // has none.
    struct mapping_range range, code;
    struct observation seen;
    uint64_t seen_code_page_size;
};

struct placer {
    struct publisher *publisher;
    struct inspector *inspector;
    struct process_view view;
    struct mappings mappings;
    uint64_t base_page_size, pmd_size;
    VECTOR(struct held_sample) held;
    size_t first_held;
    bool is_watched; // records keep coming after the present ones
};

void placer_init(struct placer *placer, struct publisher *publisher, const struct header *header,
                 struct inspector *inspector, struct code_library *library);
// Everything must have been settled.
void placer_deinit(struct placer *placer);

// Takes a decoded sample. `time` is its record's.
void placer_add(struct placer *placer, struct tracked_process *process, const struct sample *sample,
                uint64_t stack_pointer, uint64_t time);
// The looks for the samples added so far were all taken before `now`.
void placer_end_round(struct placer *placer, uint64_t now);
// The stream has reached `time`: publishes the samples whose looks were taken by then.
void placer_settle(struct placer *placer, uint64_t time);
// Frees the room for held samples, if there are none.
void placer_shrink(struct placer *placer);
// The record time of the oldest sample still held, or UINT64_MAX.
uint64_t placer_oldest(const struct placer *placer, uint64_t start_time);
