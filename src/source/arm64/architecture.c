#include "pagesnoop/source/architecture.h"

#include "pagesnoop/source/arm64/instruction.h"

#include <endian.h>
#include <linux/hw_breakpoint.h>
#include <sys/prctl.h>

// Bits in sample_regs_user. The general registers have their own numbers.
enum {
    PERF_PC = 32,
};

// The kernel samples it for hardware events only. Nearly every program keeps the default, as we do.
static uint64_t own_vector_bytes(void)
{
    static _Thread_local int setting;
    if (!setting)
        setting = prctl(PR_SVE_GET_VL, 0, 0, 0, 0);
    return setting < 0 ? 0 : setting & PR_SVE_VL_LEN_MASK;
}

static bool read_registers(const struct perf_sample *tick, struct registers *registers)
{
    registers->bits = 64;
    registers->values[REGISTER_FLAGS] = 0;
    registers->values[REGISTER_VECTOR_BYTES] = own_vector_bytes();
    for (unsigned i = 0; i < ARM64_GENERAL_COUNT; i++)
        if (!perf_sample_register(tick, i, &registers->values[i]))
            return false;
    return tick->register_abi == PERF_SAMPLE_REGS_ABI_64 &&
           perf_sample_register(tick, PERF_PC, &registers->values[REGISTER_IP]);
}

static char *disassemble(const void *bytes, size_t size, unsigned bits)
{
    uint32_t word;
    if (bits != 64 || size < sizeof(word))
        return NULL;
    memcpy(&word, bytes, sizeof(word));
    return arm64_text(le32toh(word));
}

#ifdef __aarch64__
// The groups differ in length, so that no fixed distance from a load passes for the next load.
// No load comes first, since emulators and some cores prefer to stop at a branch's target.
__asm__(".pushsection .text\n"
        ".balign 64\n"
        "arm64_chase:\n"
        "    hint 34\n" // bti c
        "    dsb sy\n"  // the wait for the evictions must not show in the loop
        "    isb\n"
        "    mov x1, 0\n"
        "arm64_chase_loop:\n"
        "    add x3, x3, 1\n"
        "    ldr x2, [x0]\n"
        "    add x3, x3, 1\n"
        "    add x0, x2, x1\n"
        "    ldr x2, [x0]\n"
        "    add x3, x3, 1\n"
        "    add x0, x2, x1\n"
        "    add x3, x3, 1\n"
        "    ldr x2, [x0]\n"
        "    add x3, x3, 1\n"
        "    add x0, x2, x1\n"
        "    cbnz x0, arm64_chase_loop\n"
        "arm64_chase_end:\n"
        "    ret\n"
        ".globl arm64_chase, arm64_chase_loop, arm64_chase_end\n"
        ".hidden arm64_chase, arm64_chase_loop, arm64_chase_end\n"
        ".type arm64_chase, %function\n"
        ".size arm64_chase, . - arm64_chase\n"
        ".popsection");

void arm64_chase(const void *first);
extern const uint8_t arm64_chase_loop[], arm64_chase_end[];

static void evict(const void *line)
{
    __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
}

static bool is_load(uint64_t address)
{
    struct arm64_instruction instruction;
    return arm64_decode_bytes((const void *)address, ARM64_LENGTH, &instruction) &&
           instruction.access.op == OP_LOAD;
}

static enum chase_place place_of(uint64_t ip)
{
    if (ip < (uintptr_t)arm64_chase_loop || ip >= (uintptr_t)arm64_chase_end)
        return CHASE_OUTSIDE;
    return is_load(ip)                  ? CHASE_AT_LOAD
           : is_load(ip - ARM64_LENGTH) ? CHASE_AFTER_LOAD
                                        : CHASE_ELSEWHERE;
}
#endif

const struct architecture architecture_arm64 = {
    .isa = &isa_arm64,
    .register_mask = (UINT64_C(2) << PERF_PC) - 1,
    .stack_pointer = ARM64_SP,
    .read_registers = read_registers,
    .disassemble = disassemble,
    .breakpoint_length = HW_BREAKPOINT_LEN_4,
#ifdef __aarch64__
    .chase = &(const struct chase){evict, arm64_chase, place_of},
#endif
};
