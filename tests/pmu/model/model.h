// A model of the sampling hardware of AMD and Intel CPUs, as a plugin for QEMU's emulator. It lets
// an unmodified Linux run its own IBS and PEBS drivers. It calls the internals of Debian 12's
// QEMU 7.2 by name. Each access runs through two TLBs and three caches with fixed latencies, and
// the NMI comes up to 6 blocks late. docs/testing.md says what it cannot show.
#pragma once

#include "qemu.h"

#define BIT(number) (UINT64_C(1) << (number))
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

enum {
    MOST_CPUS = 2,
    PAGE_SHIFT = 12,
};

// The plugin's arguments, as NAME=NUMBER. tests/pmu/cpus has their values for each CPU.
struct options {
    unsigned skid;        // an interrupt comes up to this many blocks after its cause
    unsigned ibs;         // CPUID's IBS capabilities; 0 for an Intel CPU
    unsigned version;     // of Intel's architectural PMU
    unsigned counters;    // general ones
    unsigned fixed;       // counters
    unsigned pebs_format; // 3, or 4 for adaptive records
    unsigned golden_cove; // boolean: the cores give two latencies
    unsigned hybrid;      // boolean: every second CPU is an E-core
};
extern struct options options;

// --- cpu.c: the emulated CPU ---

// As gdb numbers them.
enum register_number {
    RAX,
    RBX,
    RCX,
    RDX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    RIP = 16,
    RFLAGS,
    CR3 = 29,
};

// The entries of the APIC's local vector table that sampling needs.
enum interrupt_line {
    LINE_COUNTERS,
    LINE_IBS,
    LINE_COUNT = LINE_IBS + 4
};

struct cpu {
    _Alignas(64) unsigned number;
    bool watches_accesses; // the PMU sets it; the TLBs and caches stand still without it
    unsigned blocks_to_interrupt;
    uint64_t stalled_cycles; // in this block
    uint64_t random_state;
    uint32_t lines[LINE_COUNT];
    struct qemu_cpu *emulated;
    struct byte_array *scratch;
};
extern struct cpu cpus[MOST_CPUS];

struct instruction {
    uint16_t page_offset; // QEMU runs one translation at many addresses
    uint8_t size;
    int8_t stack_change;
    bool is_kernel;
};

// Instructions that QEMU runs in one go. Interrupts come only between blocks.
struct block {
    unsigned count;
    struct instruction instructions[];
};

void cpus_init(void);
uint64_t cpu_register(struct cpu *cpu, enum register_number number);
void cpu_set_register(struct cpu *cpu, enum register_number number, uint64_t value);
// For an instruction of the running block.
uint64_t cpu_address_of(struct cpu *cpu, const struct instruction *instruction);
unsigned cpu_random(struct cpu *cpu, unsigned limit);
// Schedules an NMI, if the line is set up for one. With `masks`, that also turns the line off.
void cpu_raise(struct cpu *cpu, enum interrupt_line line, bool masks);
void cpu_deliver_interrupt(struct cpu *cpu);

// --- memory.c: TLBs and caches ---

enum tlb_level {
    IN_L1_TLB,
    IN_L2_TLB,
    IN_PAGE_TABLE
};

enum cache_level {
    IN_L1,
    IN_L2,
    IN_L3,
    IN_PEER, // the other CPU's first level
    IN_PEER_MODIFIED,
    IN_RAM,
    IN_REMOTE_RAM
};

struct access {
    const struct instruction *instruction;
    uint64_t address;
    unsigned size_shift;
    bool is_store;
    // Set by memory_access.
    uint64_t physical_address;
    unsigned page_shift;
    enum tlb_level translation;
    enum cache_level data;
    unsigned translation_cycles, data_cycles;
};

// False if the address is no longer mapped.
bool memory_access(struct cpu *cpu, struct access *access);
void memory_forget_page(struct cpu *cpu, uint64_t address);
void memory_forget_pages(struct cpu *cpu);

// --- counters.c: what both vendors' counters have in common ---

#define COUNTER_MASK (BIT(48) - 1)

// Bits of an event select register. The low 16 hold the unit mask and the event.
#define SELECT_USER BIT(16)
#define SELECT_KERNEL BIT(17)
#define SELECT_INTERRUPT BIT(20)
#define SELECT_ENABLE BIT(22)

enum {
    EVENT_INSTRUCTIONS = 0xc0
};

struct counter {
    uint64_t select, value;
};

// Returns whether it overflowed.
bool counter_add(struct counter *counter, uint64_t amount, const struct instruction *instruction);

// --- ibs.c and pebs.c ---

struct cpuid {
    uint32_t leaf, subleaf;
    uint32_t eax, ebx, ecx, edx;
};

struct pmu {
    void (*amend_cpuid)(struct cpu *cpu, struct cpuid *answer);
    // False leaves the register to QEMU.
    bool (*read_msr)(struct cpu *cpu, uint32_t number, uint64_t *value);
    void (*write_msr)(struct cpu *cpu, uint32_t number, uint64_t value);
    uint64_t (*read_counter)(struct cpu *cpu, uint32_t number);
    // Called before the block runs, and then after each of its accesses.
    void (*run_block)(struct cpu *cpu, const struct block *block, uint64_t cycles);
    void (*run_access)(struct cpu *cpu, const struct access *access);
};

extern const struct pmu amd_pmu, intel_pmu;
