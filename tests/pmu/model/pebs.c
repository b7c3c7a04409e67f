// Intel's PMU: general and fixed counters, and the PEBS records that they write.
#include "model.h"

enum {
    GENERAL_COUNTERS = 8,
    FIXED_COUNTERS = 4,
    // The global registers have a bit for each counter, and the fixed ones start here.
    FIRST_FIXED = 32,
    // The load latency event looks at a random part of the loads.
    LOADS_FOR_EACH_TIMED = 4,
};

enum {
    MSR_SHORT_VALUES = 0xc1,
    MSR_SELECTS = 0x186,
    MSR_MISC_ENABLE = 0x1a0,
    MSR_FIXED_VALUES = 0x309,
    MSR_CAPABILITIES = 0x345,
    MSR_FIXED_CONTROL = 0x38d,
    MSR_STATUS = 0x38e,
    MSR_ENABLE = 0x38f,
    MSR_CLEAR_STATUS = 0x390,
    MSR_PEBS_ENABLE = 0x3f1,
    MSR_PEBS_GROUPS = 0x3f2,
    MSR_LATENCY_FLOOR = 0x3f6,
    MSR_VALUES = 0x4c1,
    MSR_DEBUG_STORE = 0x600,
};

#define SELECT_ADAPTIVE BIT(34)
#define STATUS_PEBS BIT(62)
#define GROUP_MEMORY BIT(0)
#define GROUP_REGISTERS BIT(1)

// Unit mask and event.
enum {
    EVENT_CYCLES = 0x003c,
    EVENT_TIMED_LOADS = 0x01cd,
    EVENT_TIMED_STORES = 0x02cd,
    EVENT_E_CORE_TIMED_LOADS = 0x05d0,
    EVENT_E_CORE_TIMED_STORES = 0x06d0,
    EVENT_WALKED_LOADS = 0x11d0,
    EVENT_WALKED_STORES = 0x12d0,
    EVENT_LOADS = 0x81d0,
    EVENT_STORES = 0x82d0,
    EVENT_LOAD_WALKS = 0x0e08,
    EVENT_GOLDEN_COVE_LOAD_WALKS = 0x0e12,
};

static struct core {
    _Alignas(64) struct counter counters[FIRST_FIXED + FIXED_COUNTERS];
    uint64_t counting_blocks, counting_accesses; // the running counters
    uint64_t fixed_control, status, enable, pebs_enable, pebs_groups, latency_floor, debug_store;
} cores[MOST_CPUS];

// In the guest's memory.
struct debug_store {
    uint64_t branch_trace[4];
    uint64_t base, next, end, threshold;
    uint64_t reloads[GENERAL_COUNTERS + FIXED_COUNTERS];
};

static bool is_e_core(const struct cpu *cpu)
{
    return options.hybrid && cpu->number % 2;
}

static void amend_cpuid(struct cpu *cpu, struct cpuid *answer)
{
    enum {
        WIDE_DEBUG_STORE = BIT(2),
        HAS_CAPABILITIES = BIT(15),
        DEBUG_STORE = BIT(21),
        HYBRID = BIT(15),
        E_CORE = 0x20000001,
        P_CORE = 0x40000001,
        WIDTH = 48,
        ARCHITECTURAL_EVENTS = 8,
    };
    if (answer->leaf == 1) {
        answer->ecx |= WIDE_DEBUG_STORE | HAS_CAPABILITIES;
        answer->edx |= DEBUG_STORE;
    } else if (answer->leaf == 0xa) {
        answer->eax =
            options.version | options.counters << 8 | WIDTH << 16 | ARCHITECTURAL_EVENTS << 24;
        answer->ebx = 0;
        answer->ecx = options.version >= 5 ? BIT(options.fixed) - 1 : 0;
        answer->edx = options.fixed | WIDTH << 5;
    } else if (options.hybrid && answer->leaf == 7 && !answer->subleaf) {
        answer->edx |= HYBRID;
    } else if (options.hybrid && answer->leaf == 0x1a) {
        answer->eax = is_e_core(cpu) ? E_CORE : P_CORE;
    }
}

// --- Registers ---

static uint64_t *find_msr(struct core *core, uint32_t number)
{
    switch (number) {
    case MSR_SHORT_VALUES ... MSR_SHORT_VALUES + GENERAL_COUNTERS - 1:
        return &core->counters[number - MSR_SHORT_VALUES].value;
    case MSR_VALUES ... MSR_VALUES + GENERAL_COUNTERS - 1:
        return &core->counters[number - MSR_VALUES].value;
    case MSR_SELECTS ... MSR_SELECTS + GENERAL_COUNTERS - 1:
        return &core->counters[number - MSR_SELECTS].select;
    case MSR_FIXED_VALUES ... MSR_FIXED_VALUES + FIXED_COUNTERS - 1:
        return &core->counters[FIRST_FIXED + number - MSR_FIXED_VALUES].value;
    case MSR_FIXED_CONTROL:
        return &core->fixed_control;
    case MSR_STATUS:
        return &core->status;
    case MSR_ENABLE:
        return &core->enable;
    case MSR_PEBS_ENABLE:
        return &core->pebs_enable;
    case MSR_PEBS_GROUPS:
        return &core->pebs_groups;
    case MSR_LATENCY_FLOOR:
        return &core->latency_floor;
    case MSR_DEBUG_STORE:
        return &core->debug_store;
    default:
        return NULL;
    }
}

static bool read_msr(struct cpu *cpu, uint32_t number, uint64_t *value)
{
    enum {
        FAST_STRINGS = BIT(0),
        HAS_PMU = BIT(7),
        NO_BRANCH_TRACE = BIT(11),
        PEBS_TRAPS = BIT(6),
        PEBS_HAS_REGISTERS = BIT(7),
        FULL_WIDTH_WRITES = BIT(13),
        ADAPTIVE_PEBS = BIT(14),
    };
    const uint64_t *stored = find_msr(&cores[cpu->number], number);
    if (stored)
        *value = *stored;
    else if (number == MSR_MISC_ENABLE)
        *value = FAST_STRINGS | HAS_PMU | NO_BRANCH_TRACE;
    else if (number == MSR_CAPABILITIES)
        *value = PEBS_TRAPS | PEBS_HAS_REGISTERS | options.pebs_format << 8 | FULL_WIDTH_WRITES |
                 (options.pebs_format >= 4 ? ADAPTIVE_PEBS : 0);
    else
        return false;
    return true;
}

// The select register that a general counter would need to do the same.
static uint64_t fixed_select(uint64_t fixed_control, unsigned number)
{
    uint64_t bits = fixed_control >> 4 * number;
    return (number ? EVENT_CYCLES : EVENT_INSTRUCTIONS) | (bits & 3 ? SELECT_ENABLE : 0) |
           (bits & BIT(0) ? SELECT_KERNEL : 0) | (bits & BIT(1) ? SELECT_USER : 0) |
           (bits & BIT(3) ? SELECT_INTERRUPT : 0) | (bits & BIT(32) ? SELECT_ADAPTIVE : 0);
}

static void sort_counters(struct cpu *cpu, struct core *core)
{
    core->counting_blocks = core->counting_accesses = 0;
    for (unsigned i = 0; i < COUNT_OF(core->counters); i++) {
        struct counter *counter = &core->counters[i];
        if (i >= FIRST_FIXED)
            counter->select = fixed_select(core->fixed_control, i - FIRST_FIXED);
        counter->value &= COUNTER_MASK;
        uint16_t event = (uint16_t)counter->select;
        uint64_t bit = counter->select & SELECT_ENABLE ? core->enable & BIT(i) : 0;
        if (event == EVENT_CYCLES || event == EVENT_INSTRUCTIONS)
            core->counting_blocks |= bit;
        else
            core->counting_accesses |= bit;
    }
    cpu->watches_accesses = core->counting_accesses;
}

static void write_msr(struct cpu *cpu, uint32_t number, uint64_t value)
{
    struct core *core = &cores[cpu->number];
    uint64_t *stored = find_msr(core, number);
    if (number == MSR_CLEAR_STATUS)
        core->status &= ~value;
    if (!stored)
        return;
    bool is_short = number - MSR_SHORT_VALUES < GENERAL_COUNTERS;
    *stored = is_short ? (uint64_t)(int32_t)value : value;
    sort_counters(cpu, core);
}

static uint64_t read_counter(struct cpu *cpu, uint32_t number)
{
    unsigned index =
        number & BIT(30) ? FIRST_FIXED + number % FIXED_COUNTERS : number % GENERAL_COUNTERS;
    return cores[cpu->number].counters[index].value;
}

// --- PEBS records ---

struct record {
    uint64_t words[32];
    size_t count;
};

static void put(struct record *record, uint64_t word)
{
    record->words[record->count++] = word;
}

static bool is_timed(uint16_t event)
{
    return event == EVENT_TIMED_LOADS || event == EVENT_TIMED_STORES ||
           event == EVENT_E_CORE_TIMED_LOADS || event == EVENT_E_CORE_TIMED_STORES;
}

// The address, the data source and the latency.
static void put_access(struct cpu *cpu, uint16_t event, const struct access *access,
                       struct record *record)
{
    static const uint8_t sources[] = {
        [IN_L1] = 1,   [IN_L2] = 3,         [IN_L3] = 4, [IN_PEER] = 6, [IN_PEER_MODIFIED] = 7,
        [IN_RAM] = 10, [IN_REMOTE_RAM] = 11};
    enum {
        PIPELINE_CYCLES = 9
    };
    put(record, access->address);
    if (!is_timed(event)) {
        put(record, access->is_store && access->data == IN_L1);
        put(record, 0);
        return;
    }
    // E-cores swap this bit with the one for a locked access.
    uint64_t walked = is_e_core(cpu) ? BIT(5) : BIT(4);
    // They also number the other cores' answers from one less.
    bool is_shifted =
        is_e_core(cpu) && (access->data == IN_PEER || access->data == IN_PEER_MODIFIED);
    put(record,
        (sources[access->data] - is_shifted) | (access->translation == IN_PAGE_TABLE ? walked : 0));
    uint64_t cycles = access->translation_cycles + access->data_cycles;
    put(record, options.golden_cove ? cycles << 32 | (cycles + PIPELINE_CYCLES) : cycles);
}

// The hardware's are those after the instruction. Of its effects, we add only that on the stack.
static void put_registers(struct cpu *cpu, const struct instruction *instruction,
                          const enum register_number first[R8], struct record *record)
{
    put(record, cpu_register(cpu, RFLAGS));
    put(record, cpu_address_of(cpu, instruction) + instruction->size);
    for (enum register_number i = RAX; i < RIP; i++) {
        enum register_number number = i < R8 ? first[i] : i;
        put(record, cpu_register(cpu, number) + (number == RSP ? instruction->stack_change : 0));
    }
}

static void compose_fixed(struct cpu *cpu, unsigned index, const struct access *access,
                          struct record *record)
{
    static const enum register_number order[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP};
    put_registers(cpu, access->instruction, order, record);
    put(record, BIT(index));
    put_access(cpu, (uint16_t)cores[cpu->number].counters[index].select, access, record);
    put(record, cpu_address_of(cpu, access->instruction));
    put(record, 0); // of transactions
    put(record, (uint64_t)cpu_get_ticks());
}

static void compose_adaptive(struct cpu *cpu, unsigned index, const struct access *access,
                             struct record *record)
{
    static const enum register_number order[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI};
    const struct core *core = &cores[cpu->number];
    uint64_t select = core->counters[index].select;
    uint64_t groups =
        select & SELECT_ADAPTIVE ? core->pebs_groups & (GROUP_MEMORY | GROUP_REGISTERS) : 0;
    put(record, groups);
    put(record, cpu_address_of(cpu, access->instruction));
    put(record, BIT(index));
    put(record, (uint64_t)cpu_get_ticks());
    if (groups & GROUP_MEMORY) {
        put_access(cpu, (uint16_t)select, access, record);
        put(record, 0); // of transactions
    }
    if (groups & GROUP_REGISTERS)
        put_registers(cpu, access->instruction, order, record);
    record->words[0] |= record->count * sizeof(uint64_t) << 48;
}

static void write_record(struct cpu *cpu, unsigned index, const struct access *access)
{
    struct core *core = &cores[cpu->number];
    struct debug_store store;
    if (cpu_memory_rw_debug(cpu->emulated, core->debug_store, &store, sizeof(store), false))
        return;
    struct record record = {0};
    (options.pebs_format >= 4 ? compose_adaptive : compose_fixed)(cpu, index, access, &record);
    size_t size = record.count * sizeof(uint64_t);
    if (store.next + size <= store.end) {
        cpu_memory_rw_debug(cpu->emulated, store.next, record.words, size, true);
        store.next += size;
        cpu_memory_rw_debug(cpu->emulated, core->debug_store, &store, sizeof(store), true);
    }
    unsigned slot = index < FIRST_FIXED ? index : GENERAL_COUNTERS + index - FIRST_FIXED;
    core->counters[index].value = store.reloads[slot] & COUNTER_MASK;
    if (store.next >= store.threshold) {
        core->status |= STATUS_PEBS;
        cpu_raise(cpu, LINE_COUNTERS, true);
    }
}

// --- Counting ---

static void count(struct cpu *cpu, unsigned index, uint64_t amount, const struct access *access)
{
    struct core *core = &cores[cpu->number];
    if (!counter_add(&core->counters[index], amount, access->instruction))
        return;
    if (core->pebs_enable & BIT(index)) {
        write_record(cpu, index, access);
        return;
    }
    core->status |= BIT(index);
    if (core->counters[index].select & SELECT_INTERRUPT)
        cpu_raise(cpu, LINE_COUNTERS, true);
}

static void run_block(struct cpu *cpu, const struct block *block, uint64_t cycles)
{
    const struct core *core = &cores[cpu->number];
    for (uint64_t rest = core->counting_blocks; rest; rest &= rest - 1) {
        unsigned index = (unsigned)__builtin_ctzll(rest);
        count(cpu, index,
              (uint16_t)core->counters[index].select == EVENT_CYCLES ? cycles : block->count,
              &(struct access){.instruction = block->instructions});
    }
}

static bool is_event(struct cpu *cpu, uint16_t event, const struct access *access)
{
    bool walked = access->translation == IN_PAGE_TABLE;
    switch (event) {
    case EVENT_TIMED_LOADS:
    case EVENT_E_CORE_TIMED_LOADS:
        return !access->is_store &&
               access->translation_cycles + access->data_cycles >
                   cores[cpu->number].latency_floor &&
               !cpu_random(cpu, LOADS_FOR_EACH_TIMED);
    case EVENT_LOADS:
        return !access->is_store;
    case EVENT_TIMED_STORES:
    case EVENT_E_CORE_TIMED_STORES:
    case EVENT_STORES:
        return access->is_store;
    case EVENT_WALKED_LOADS:
    case EVENT_LOAD_WALKS:
    case EVENT_GOLDEN_COVE_LOAD_WALKS:
        return !access->is_store && walked;
    case EVENT_WALKED_STORES:
        return access->is_store && walked;
    default:
        return false;
    }
}

static void run_access(struct cpu *cpu, const struct access *access)
{
    const struct core *core = &cores[cpu->number];
    for (uint64_t rest = core->counting_accesses; rest; rest &= rest - 1) {
        unsigned index = (unsigned)__builtin_ctzll(rest);
        if (is_event(cpu, (uint16_t)core->counters[index].select, access))
            count(cpu, index, 1, access);
    }
}

const struct pmu intel_pmu = {amend_cpuid,  read_msr,  write_msr,
                              read_counter, run_block, run_access};
