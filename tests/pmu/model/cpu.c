// The emulated CPU's registers, and the way from a PMU to its NMI.
#include "model.h"

#include <string.h>

#define APIC_ADDRESS 0xfee00000
#define LINE_MASKED BIT(16)

enum {
    DELIVERY_MODE = 0x700,
    DELIVER_NMI = 0x400,
    LINE_SPACING = 16,
};

// QEMU never fires the counters' entry and lacks AMD's extended ones, so we cover both with ours.
struct apic_window {
    const char *name;
    uint64_t offset;
    enum interrupt_line first, end;
    struct qemu_region region;
};

static struct apic_window windows[] = {
    {.name = "lvt-counters", .offset = 0x340, .first = LINE_COUNTERS, .end = LINE_IBS},
    {.name = "lvt-extended", .offset = 0x500, .first = LINE_IBS, .end = LINE_COUNT},
};

struct cpu cpus[MOST_CPUS];

static uint32_t *line_at(const struct apic_window *window, uint64_t offset)
{
    struct cpu *cpu = cpus;
    while (cpu->emulated != current_cpu && cpu->number + 1 < MOST_CPUS)
        cpu++;
    return &cpu->lines[window->first + offset / LINE_SPACING];
}

static uint64_t read_line(void *window, uint64_t offset, unsigned size)
{
    return *line_at(window, offset);
}

static void write_line(void *window, uint64_t offset, uint64_t value, unsigned size)
{
    *line_at(window, offset) = (uint32_t)value;
}

void cpus_init(void)
{
    static const struct qemu_region_operations operations = {.read = read_line,
                                                             .write = write_line};
    enum {
        ABOVE_THE_APIC = 0x2000
    };
    for (struct apic_window *window = windows; window < windows + COUNT_OF(windows); window++) {
        memory_region_init_io(&window->region, NULL, &operations, window, window->name,
                              (window->end - window->first) * LINE_SPACING);
        memory_region_add_subregion_overlap(get_system_memory(), APIC_ADDRESS + window->offset,
                                            &window->region, ABOVE_THE_APIC);
    }
    for (unsigned number = 0; number < MOST_CPUS; number++) {
        cpus[number] = (struct cpu){.number = number,
                                    .random_state = number + 1,
                                    .emulated = qemu_get_cpu((int)number),
                                    .scratch = g_byte_array_new()};
        for (int line = 0; line < LINE_COUNT; line++)
            cpus[number].lines[line] = LINE_MASKED;
    }
}

uint64_t cpu_register(struct cpu *cpu, enum register_number number)
{
    uint64_t value = 0;
    cpu->scratch->size = 0;
    int size = x86_cpu_gdb_read_register(cpu->emulated, cpu->scratch, number);
    memcpy(&value, cpu->scratch->bytes, (size_t)size);
    return value;
}

void cpu_set_register(struct cpu *cpu, enum register_number number, uint64_t value)
{
    x86_cpu_gdb_write_register(cpu->emulated, &value, number);
}

// Within a block, only the page of the instruction pointer is kept up to date.
uint64_t cpu_address_of(struct cpu *cpu, const struct instruction *instruction)
{
    return (cpu_register(cpu, RIP) & -BIT(PAGE_SHIFT)) + instruction->page_offset;
}

unsigned cpu_random(struct cpu *cpu, unsigned limit)
{
    cpu->random_state ^= cpu->random_state << 13;
    cpu->random_state ^= cpu->random_state >> 7;
    cpu->random_state ^= cpu->random_state << 17;
    return (unsigned)((cpu->random_state >> 32) * limit >> 32);
}

void cpu_deliver_interrupt(struct cpu *cpu)
{
    bool needs_lock = !qemu_mutex_iothread_locked();
    if (needs_lock)
        qemu_mutex_lock_iothread_impl(__FILE__, __LINE__);
    cpu_interrupt(cpu->emulated, QEMU_NMI);
    if (needs_lock)
        qemu_mutex_unlock_iothread();
}

void cpu_raise(struct cpu *cpu, enum interrupt_line line, bool masks)
{
    if ((cpu->lines[line] & (LINE_MASKED | DELIVERY_MODE)) != DELIVER_NMI)
        return;
    if (masks)
        cpu->lines[line] |= LINE_MASKED;
    if (cpu->blocks_to_interrupt)
        return;
    // The running block ends first in any case.
    cpu->blocks_to_interrupt = cpu_random(cpu, options.skid + 1);
    if (!cpu->blocks_to_interrupt)
        cpu_deliver_interrupt(cpu);
}
