// What the sources that use the CPU's own sampling share.
#pragma once

#include "pagesnoop/perf/cpu_model.h"
#include "source/planning.h"

enum {
    HARDWARE_FREQUENCY = 4000
};

// The state that hardware sources decode with.
struct hardware_state {
    struct cpu_model cpu;
    bool live; // false for perf.data, of which nothing is filtered out
};

void *hardware_state_create(const char *cpu_id);

// The error, with errnum ENODEV, for a machine without `feature`.
NEW_ERROR struct error *hardware_absent(const char *feature, enum cpu_vendor vendor);
// Whether live capture must drop the sample because it is a guest's, or the kernel's unasked.
bool hardware_hides_mode(const struct decode_request *request, const struct sample *sample);
// Sets the op, level, TLB outcome and latency that the record's data source and weight give.
void hardware_describe_access(const struct perf_sample *record, struct sample *sample);
// A load or store that came without its address is not counted as touching no memory.
void hardware_note_lost_address(struct sample *sample);

// Moves the plan's events from tasks or a cgroup to whole CPUs, and tells the user why.
MUST_CHECK struct error *hardware_use_whole_cpus(struct sampling_plan *plan, const char *why);

// Samples a short loop of our own with the plan's events at this period, and fails unless a data
// address comes out: virtual machines can open an event that never gives one. It also finds out
// whether another profiler would keep the events off the CPU and, for a source that `tells_tlb`,
// whether the kernel hides the TLB's outcome.
MUST_CHECK struct error *hardware_check(struct sampling_plan *plan, uint64_t period,
                                        bool tells_tlb);
