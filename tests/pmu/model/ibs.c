// AMD's PMU: the core counters, and IBS op sampling. One instruction is one op.
#include "model.h"

enum {
    COUNTERS = 6,
    EVENT_CYCLES = 0x76,
    EVENT_DTLB_MISSES = 0x45,
    RETIRE_CYCLES = 20,
    COUNT_JITTER = 128,
};

// Each counter has a select register and then a value.
#define MSR_COUNTERS 0xc0010200
#define MSR_OP 0xc0011033
#define MSR_IBS_LINE 0xc001103a

// The registers from MSR_OP on.
enum {
    OP_CONTROL,
    OP_IP,
    OP_DATA,
    OP_DATA2,
    OP_DATA3,
    OP_LINEAR_ADDRESS,
    OP_PHYSICAL_ADDRESS,
    OP_REGISTERS
};

#define CAN_EXTEND_SOURCE BIT(11)
#define CAN_NUMBER_PAGE_SIZE BIT(19)

#define CONTROL_ENABLE BIT(17)
#define CONTROL_VALID BIT(18)
#define CONTROL_COUNTS_OPS BIT(19)
#define CONTROL_COUNT (BIT(59) - BIT(32))

// Where the fields of OP_DATA3 start.
enum {
    LOAD = 0,
    STORE = 1,
    L1_TLB_MISS = 2,
    L2_TLB_MISS = 3,
    PAGE_SIZE_NUMBER = 4,
    L1_MISS = 7,
    LINEAR_VALID = 17,
    PHYSICAL_VALID = 18,
    L2_MISS = 20,
    WIDTH = 22,
    MISS_LATENCY = 32,
    REFILL_LATENCY = 48,
};

static struct core {
    _Alignas(64) struct counter counters[COUNTERS];
    unsigned running; // a bit for each counter
    uint64_t op[OP_REGISTERS];
    uint64_t op_count;
    const struct instruction *tagged; // in the running block
} cores[MOST_CPUS];

static void amend_cpuid(struct cpu *cpu, struct cpuid *answer)
{
    enum {
        EXTENDED_APIC = BIT(3),
        IBS = BIT(10),
        CORE_COUNTERS = BIT(23)
    };
    if (answer->leaf == 0x80000001)
        answer->ecx |= EXTENDED_APIC | IBS | CORE_COUNTERS;
    if (answer->leaf == 0x8000001b)
        answer->eax = options.ibs;
}

static uint64_t *find_msr(struct core *core, uint32_t number)
{
    if (number - MSR_OP < OP_REGISTERS)
        return &core->op[number - MSR_OP];
    if (number - MSR_COUNTERS >= 2 * COUNTERS)
        return NULL;
    struct counter *counter = &core->counters[(number - MSR_COUNTERS) / 2];
    return number % 2 ? &counter->value : &counter->select;
}

static bool read_msr(struct cpu *cpu, uint32_t number, uint64_t *value)
{
    struct core *core = &cores[cpu->number];
    const uint64_t *stored = find_msr(core, number);
    if (number == MSR_IBS_LINE)
        *value = BIT(8); // valid: the first extended one
    else if (stored)
        *value = *stored | (number == MSR_OP ? core->op_count << 32 : 0);
    return stored || number == MSR_IBS_LINE;
}

static void write_msr(struct cpu *cpu, uint32_t number, uint64_t value)
{
    struct core *core = &cores[cpu->number];
    uint64_t *stored = find_msr(core, number);
    if (!stored)
        return;
    *stored = value;
    if (number == MSR_OP) {
        core->op_count = (value & CONTROL_COUNT) >> 32;
        *stored &= ~CONTROL_COUNT;
    }
    core->running = 0;
    cpu->watches_accesses = core->op[OP_CONTROL] & CONTROL_ENABLE;
    for (unsigned i = 0; i < COUNTERS; i++) {
        core->counters[i].value &= COUNTER_MASK;
        if (!(core->counters[i].select & SELECT_ENABLE))
            continue;
        core->running |= 1U << i;
        cpu->watches_accesses |= (uint8_t)core->counters[i].select == EVENT_DTLB_MISSES;
    }
}

static uint64_t read_counter(struct cpu *cpu, uint32_t number)
{
    return cores[cpu->number].counters[number % COUNTERS].value;
}

static void count(struct cpu *cpu, uint8_t event, uint64_t amount, const struct instruction *by)
{
    struct core *core = &cores[cpu->number];
    for (unsigned rest = core->running; rest; rest &= rest - 1) {
        struct counter *counter = &core->counters[__builtin_ctz(rest)];
        if ((uint8_t)counter->select == event && counter_add(counter, amount, by) &&
            counter->select & SELECT_INTERRUPT)
            cpu_raise(cpu, LINE_COUNTERS, false);
    }
}

static void tag(struct cpu *cpu, const struct instruction *instruction)
{
    struct core *core = &cores[cpu->number];
    core->tagged = instruction;
    for (int i = OP_IP; i < OP_REGISTERS; i++)
        core->op[i] = 0;
    core->op[OP_IP] = cpu_address_of(cpu, instruction);
    core->op[OP_DATA] = RETIRE_CYCLES << 16;
    core->op[OP_CONTROL] |= CONTROL_VALID;
    core->op_count = cpu_random(cpu, COUNT_JITTER);
    cpu_raise(cpu, LINE_IBS, false);
}

static void run_block(struct cpu *cpu, const struct block *block, uint64_t cycles)
{
    struct core *core = &cores[cpu->number];
    count(cpu, EVENT_CYCLES, cycles, block->instructions);
    count(cpu, EVENT_INSTRUCTIONS, block->count, block->instructions);
    core->tagged = NULL;
    uint64_t control = core->op[OP_CONTROL];
    if ((control & (CONTROL_ENABLE | CONTROL_VALID)) != CONTROL_ENABLE)
        return;
    uint64_t period = (control & 0xffff) * 16 + (control & (BIT(27) - BIT(20)));
    uint64_t skipped = period > core->op_count ? period - core->op_count : 0;
    uint64_t passing = control & CONTROL_COUNTS_OPS ? block->count : cycles;
    core->op_count += passing;
    if (skipped < passing)
        tag(cpu, &block->instructions[skipped * block->count / passing]);
}

// Before Zen 5 there is a bit for a hit in a large page, and nothing for a miss.
static uint64_t page_size_bits(const struct access *access)
{
    static const uint64_t hit_bits[IN_PAGE_TABLE + 1][3] = {
        [IN_L1_TLB] = {0, BIT(4), BIT(5)}, [IN_L2_TLB] = {0, BIT(6), BIT(19)}};
    uint64_t size = (access->page_shift - PAGE_SHIFT) / 9;
    return options.ibs & CAN_NUMBER_PAGE_SIZE ? size << PAGE_SIZE_NUMBER
                                              : hit_bits[access->translation][size];
}

static uint64_t source_of(enum cache_level level)
{
    enum {
        OWN_COMPLEX = 1,
        LOCAL_CACHE = 2,
        DRAM = 3,
        OTHER_NODE = BIT(4),
        NOT_MODIFIED = BIT(5)
    };
    if (level == IN_PEER || level == IN_PEER_MODIFIED)
        return LOCAL_CACHE | (level == IN_PEER ? NOT_MODIFIED : 0);
    if (level == IN_L3)
        return options.ibs & CAN_EXTEND_SOURCE ? OWN_COMPLEX | NOT_MODIFIED : LOCAL_CACHE;
    return level == IN_RAM ? DRAM : level == IN_REMOTE_RAM ? DRAM | OTHER_NODE : 0;
}

static void describe(uint64_t op[OP_REGISTERS], const struct access *access)
{
    op[OP_LINEAR_ADDRESS] = access->address;
    op[OP_PHYSICAL_ADDRESS] = access->physical_address;
    op[OP_DATA] += (access->translation_cycles + access->data_cycles) << 16;
    op[OP_DATA3] = BIT(LINEAR_VALID) | BIT(PHYSICAL_VALID) | page_size_bits(access) |
                   (access->translation > IN_L1_TLB) << L1_TLB_MISS |
                   (access->translation > IN_L2_TLB) << L2_TLB_MISS |
                   (access->data > IN_L1) << L1_MISS | (access->data > IN_L2) << L2_MISS |
                   (access->size_shift + 1) << WIDTH |
                   (uint64_t)access->translation_cycles << REFILL_LATENCY;
    if (!access->is_store && access->data > IN_L1) {
        op[OP_DATA3] |= (uint64_t)access->data_cycles << MISS_LATENCY;
        op[OP_DATA2] = source_of(access->data);
    }
}

static void run_access(struct cpu *cpu, const struct access *access)
{
    struct core *core = &cores[cpu->number];
    if (access->translation == IN_PAGE_TABLE)
        count(cpu, EVENT_DTLB_MISSES, 1, access->instruction);
    if (access->instruction != core->tagged)
        return;
    // Of several accesses the first stands for the op, which may both load and store there.
    if (!core->op[OP_DATA3])
        describe(core->op, access);
    if (access->address == core->op[OP_LINEAR_ADDRESS])
        core->op[OP_DATA3] |= BIT(access->is_store ? STORE : LOAD);
}

const struct pmu amd_pmu = {amend_cpuid, read_msr, write_msr, read_counter, run_block, run_access};
