// The glue to QEMU: hooks the guest's blocks, its accesses and the instructions that reach a PMU.
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Near the pace of the emulated time stamp counter, which the kernel's watchdog expects.
enum {
    CYCLES_AN_INSTRUCTION = 8
};

int qemu_plugin_version = 1;
struct options options;

static const struct pmu *pmu;

// QEMU's own cpuid runs first. Its answer is amended before the next instruction.
static struct question {
    _Alignas(64) bool is_open;
    uint32_t leaf, subleaf;
} questions[MOST_CPUS];

static uint32_t low_half(struct cpu *cpu, enum register_number number)
{
    return (uint32_t)cpu_register(cpu, number);
}

static void before_cpuid(unsigned number, void *unused)
{
    struct cpu *cpu = &cpus[number];
    questions[number] = (struct question){true, low_half(cpu, RAX), low_half(cpu, RCX)};
}

static void after_cpuid(unsigned number, void *unused)
{
    struct cpu *cpu = &cpus[number];
    struct question *question = &questions[number];
    if (!question->is_open)
        return;
    question->is_open = false;
    struct cpuid answer = {question->leaf,     question->subleaf,  low_half(cpu, RAX),
                           low_half(cpu, RBX), low_half(cpu, RCX), low_half(cpu, RDX)};
    pmu->amend_cpuid(cpu, &answer);
    cpu_set_register(cpu, RAX, answer.eax);
    cpu_set_register(cpu, RBX, answer.ebx);
    cpu_set_register(cpu, RCX, answer.ecx);
    cpu_set_register(cpu, RDX, answer.edx);
}

// QEMU then ignores a register that it does not know.
static void before_wrmsr(unsigned number, void *unused)
{
    struct cpu *cpu = &cpus[number];
    pmu->write_msr(cpu, low_half(cpu, RCX), cpu_register(cpu, RDX) << 32 | low_half(cpu, RAX));
}

// Completes an rdmsr or rdpmc, which QEMU must not get to see. `caller` is in the translated block.
static void finish_read(struct cpu *cpu, uint64_t value, void *caller)
{
    enum {
        INSTRUCTION_SIZE = 2
    };
    cpu_restore_state(cpu->emulated, (uintptr_t)caller);
    cpu_set_register(cpu, RAX, (uint32_t)value);
    cpu_set_register(cpu, RDX, value >> 32);
    cpu_set_register(cpu, RIP, cpu_register(cpu, RIP) + INSTRUCTION_SIZE);
    cpu_loop_exit_noexc(cpu->emulated);
}

static void before_rdmsr(unsigned number, void *unused)
{
    struct cpu *cpu = &cpus[number];
    uint64_t value;
    if (pmu->read_msr(cpu, low_half(cpu, RCX), &value))
        finish_read(cpu, value, __builtin_return_address(0));
}

static void before_rdpmc(unsigned number, void *unused)
{
    struct cpu *cpu = &cpus[number];
    finish_read(cpu, pmu->read_counter(cpu, low_half(cpu, RCX)), __builtin_return_address(0));
}

static void before_flush(unsigned number, void *unused)
{
    memory_forget_pages(&cpus[number]);
}

static void before_invlpg(unsigned number, void *base)
{
    struct cpu *cpu = &cpus[number];
    memory_forget_page(cpu, cpu_register(cpu, *(const enum register_number *)base));
}

static void before_block(unsigned number, void *data)
{
    struct cpu *cpu = &cpus[number];
    const struct block *block = data;
    after_cpuid(number, NULL);
    if (cpu->blocks_to_interrupt && !--cpu->blocks_to_interrupt)
        cpu_deliver_interrupt(cpu);
    uint64_t cycles = block->count * CYCLES_AN_INSTRUCTION + cpu->stalled_cycles;
    cpu->stalled_cycles = 0;
    pmu->run_block(cpu, block, cycles);
}

static void after_access(unsigned number, uint32_t kind, uint64_t address, void *instruction)
{
    struct cpu *cpu = &cpus[number];
    if (!cpu->watches_accesses)
        return;
    struct access access = {.instruction = instruction,
                            .address = address,
                            .size_shift = qemu_plugin_mem_size_shift(kind),
                            .is_store = qemu_plugin_mem_is_store(kind)};
    if (memory_access(cpu, &access))
        pmu->run_access(cpu, &access);
}

// --- Translation ---

// An instruction from its opcode on, padded with zeros.
struct encoding {
    uint8_t rex, bytes[3];
};

static struct encoding encoding_of(const struct qemu_instruction *instruction)
{
    const uint8_t *at = qemu_plugin_insn_data(instruction);
    const uint8_t *end = at + qemu_plugin_insn_size(instruction);
    struct encoding encoding = {0};
    // The kernel pads patched instructions with segment prefixes.
    while (at < end && (*at == 0x2e || *at == 0x3e))
        at++;
    if (at < end && (*at & 0xf0) == 0x40)
        encoding.rex = *at++;
    for (size_t i = 0; i < sizeof(encoding.bytes) && at < end; i++)
        encoding.bytes[i] = *at++;
    return encoding;
}

static unsigned extension_of(uint8_t modrm)
{
    return modrm >> 3 & 7;
}

static int8_t stack_change_of(struct encoding encoding)
{
    switch (encoding.bytes[0]) {
    case 0x50 ... 0x57: // push
    case 0x68:
    case 0x6a:
    case 0xe8: // call
        return -8;
    case 0x58 ... 0x5f: // pop
    case 0xc3:          // ret
        return 8;
    case 0xff: // call and push, among others
        return extension_of(encoding.bytes[1]) % 4 == 2 ? -8 : 0;
    default:
        return 0;
    }
}

static void hook(struct qemu_instruction *instruction, qemu_run_hook *function, void *data)
{
    qemu_plugin_register_vcpu_insn_exec_cb(instruction, function, 0, data);
}

// Only an address in a plain register is worked out. Any other costs the whole TLB.
static void hook_invlpg(struct qemu_instruction *instruction, struct encoding encoding)
{
    static enum register_number bases[] = {RAX,    RCX,    RDX,    RBX,    RSP,    RBP,
                                           RSI,    RDI,    R8,     R8 + 1, R8 + 2, R8 + 3,
                                           R8 + 4, R8 + 5, R8 + 6, R8 + 7};
    uint8_t modrm = encoding.bytes[2];
    if (modrm >> 6 || bases[modrm & 7] == RSP || bases[modrm & 7] == RBP)
        hook(instruction, before_flush, NULL);
    else
        hook(instruction, before_invlpg, &bases[(encoding.rex & 1) << 3 | (modrm & 7)]);
}

// Returns whether it is a cpuid.
static bool hook_special(struct qemu_instruction *instruction, struct encoding encoding,
                         bool is_kernel)
{
    enum {
        SYSTEM = 0x01,
        MOVE_TO_CONTROL = 0x22,
        WRMSR = 0x30,
        RDMSR = 0x32,
        RDPMC = 0x33,
        CPUID = 0xa2,
        INVLPG_EXTENSION = 7,
    };
    static qemu_run_hook *const privileged[256] = {[MOVE_TO_CONTROL] = before_flush,
                                                   [WRMSR] = before_wrmsr,
                                                   [RDMSR] = before_rdmsr,
                                                   [RDPMC] = before_rdpmc};
    if (encoding.bytes[0] != 0x0f)
        return false;
    uint8_t opcode = encoding.bytes[1], modrm = encoding.bytes[2];
    if (opcode == CPUID)
        hook(instruction, before_cpuid, NULL);
    else if (is_kernel && privileged[opcode])
        hook(instruction, privileged[opcode], NULL);
    else if (opcode == SYSTEM && extension_of(modrm) == INVLPG_EXTENSION && modrm >> 6 != 3)
        hook_invlpg(instruction, encoding);
    return opcode == CPUID;
}

static void translate(uint64_t plugin, struct qemu_block *translation)
{
    size_t count = qemu_plugin_tb_n_insns(translation);
    // QEMU does not say when it drops a translation, so this is never freed.
    struct block *block = malloc(sizeof(*block) + count * sizeof(*block->instructions));
    if (!block)
        abort();
    block->count = (unsigned)count;
    qemu_plugin_register_vcpu_tb_exec_cb(translation, before_block, 0, block);
    bool follows_cpuid = false;
    for (size_t i = 0; i < count; i++) {
        struct qemu_instruction *instruction = qemu_plugin_tb_get_insn(translation, i);
        struct encoding encoding = encoding_of(instruction);
        uint64_t address = qemu_plugin_insn_vaddr(instruction);
        struct instruction *ours = &block->instructions[i];
        *ours = (struct instruction){.page_offset = address % BIT(PAGE_SHIFT),
                                     .size = (uint8_t)qemu_plugin_insn_size(instruction),
                                     .stack_change = stack_change_of(encoding),
                                     .is_kernel = address >> 63};
        qemu_plugin_register_vcpu_mem_cb(instruction, after_access, 0, QEMU_LOADS_AND_STORES, ours);
        if (follows_cpuid)
            hook(instruction, after_cpuid, NULL);
        follows_cpuid = hook_special(instruction, encoding, ours->is_kernel);
    }
}

// --- Start ---

static bool take_argument(const char *argument)
{
    static const struct {
        const char *prefix;
        unsigned *value;
    } known[] = {
        {"skid=", &options.skid},
        {"ibs=", &options.ibs},
        {"version=", &options.version},
        {"counters=", &options.counters},
        {"fixed=", &options.fixed},
        {"pebs_format=", &options.pebs_format},
        {"golden_cove=", &options.golden_cove},
        {"hybrid=", &options.hybrid},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        size_t length = strlen(known[i].prefix);
        if (!strncmp(argument, known[i].prefix, length)) {
            *known[i].value = (unsigned)strtoul(argument + length, NULL, 0);
            return true;
        }
    }
    (void)fprintf(stderr, "the PMU model has no option %s\n", argument);
    return false;
}

static void machine_is_ready(struct qemu_notifier *notifier, void *unused)
{
    cpus_init();
}

int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **arguments)
{
    static struct qemu_notifier notifier = {.notify = machine_is_ready};
    for (int i = 0; i < count; i++)
        if (!take_argument(arguments[i]))
            return 1;
    pmu = options.ibs ? &amd_pmu : &intel_pmu;
    qemu_add_machine_init_done_notifier(&notifier);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, translate);
    return 0;
}
