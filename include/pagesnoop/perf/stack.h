// Asking the kernel for what unwinding needs, and finding it in a sample.
#pragma once

#include <linux/perf_event.h>

#include "pagesnoop/perf/record.h"

struct perf_stack_registers {
    unsigned machine; // as ELF numbers them
    uint64_t ip, sp, fp, link;
    bool are_of_access; // and so older than the copy of the stack
};

bool perf_can_sample_stacks(void);

// The user stack's top `size` bytes, and the kernel's own call chain where its mode is sampled.
void perf_attr_sample_stack(struct perf_event_attr *attr, uint32_t size);

// Adds what is needed where the sample's ip is an access, and the interrupt comes later.
void perf_attr_sample_skid(struct perf_event_attr *attr);

// For a sample from this machine. False unless it has the registers of a 64-bit program.
bool perf_sample_stack_registers(const struct perf_sample *sample,
                                 struct perf_stack_registers *registers);
