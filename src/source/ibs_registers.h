// The registers that AMD's instruction-based sampling fills for one tagged op.
#pragma once

#include "pagesnoop/model/sample.h"
#include "pagesnoop/perf/cpu_model.h"

// What the registers say for certain; the rest is 0.
struct ibs_op {
    uint64_t ip, address;
    enum op op; // OP_UNKNOWN if it touches no memory
    bool loads; // also for a read-modify-write, whose op is a store
    enum level level;
    enum tlb tlb;
    uint64_t latency; // of a load that missed the L1 cache
    uint64_t tlb_latency;
    uint64_t tlb_page_size; // the TLB entry's span, which can be less than the page's
    enum snoop snoop;
};

// Decodes the raw data of an ibs_op sample. False if there is too little.
bool ibs_op_decode(const void *raw, size_t size, const struct cpu_model *cpu, struct ibs_op *op);
