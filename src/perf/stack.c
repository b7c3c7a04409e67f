#include "pagesnoop/perf/stack.h"

#include <elf.h>

// The registers' bits in sample_regs_user.
#if defined(__x86_64__)
enum {
    MACHINE = EM_X86_64,
    IP = 8,
    SP = 7,
    FP = 6,
    LINK = IP
};
#elif defined(__aarch64__)
enum {
    MACHINE = EM_AARCH64,
    IP = 32,
    SP = 31,
    FP = 29,
    LINK = 30
};
#else
enum {
    MACHINE = EM_NONE,
    IP,
    SP,
    FP,
    LINK
};
#endif

bool perf_can_sample_stacks(void)
{
    return MACHINE != EM_NONE;
}

void perf_attr_sample_stack(struct perf_event_attr *attr, uint32_t size)
{
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user |= 1ULL << IP | 1ULL << SP | 1ULL << FP | 1ULL << LINK;
    attr->sample_stack_user = size;
    if (!attr->exclude_kernel) {
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
        attr->exclude_callchain_user = 1;
    }
}

// The kernel's own chain is all that still starts at the interrupt's instruction.
void perf_attr_sample_skid(struct perf_event_attr *attr)
{
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    attr->exclude_callchain_user = 0;
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    attr->sample_max_stack = attr->exclude_kernel ? 1 : 0;
    // Kernels differ in whose user registers PEBS gives, unless these are asked for too.
    if (attr->precise_ip) {
        attr->sample_type |= PERF_SAMPLE_REGS_INTR;
        attr->sample_regs_intr = 1ULL << SP;
    }
}

bool perf_sample_stack_registers(const struct perf_sample *sample,
                                 struct perf_stack_registers *registers)
{
    registers->machine = MACHINE;
    registers->are_of_access = sample->sample_type & PERF_SAMPLE_REGS_INTR;
    return sample->register_abi == PERF_SAMPLE_REGS_ABI_64 &&
           perf_sample_register(sample, IP, &registers->ip) &&
           perf_sample_register(sample, SP, &registers->sp) &&
           perf_sample_register(sample, FP, &registers->fp) &&
           perf_sample_register(sample, LINK, &registers->link);
}
