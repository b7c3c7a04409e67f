// Each CPU's TLBs and caches. All are direct-mapped. A store takes its line from the other CPU,
// and a miss looks in that one's first two levels. They take no lock, and may err in a race.
#include "model.h"

#define FRAME_BITS (BIT(52) - BIT(PAGE_SHIFT))
#define ENTRY_PRESENT BIT(0)
#define ENTRY_IS_LEAF BIT(7)
// As tests/vm/run lays the memory out. CPU N is on node N.
#define SECOND_NODE BIT(30)

enum {
    TABLE_SHIFT = 9,
    PAGE_SIZES = 3,
    LINE_SHIFT = 6,
    // The second level reaches 4M on base pages.
    L1_TLB_ENTRIES = 64,
    L2_TLB_ENTRIES = 1024,
    // 32K, 512K and 2M.
    L1_LINES = 512,
    L2_LINES = 8192,
    L3_LINES = 32768,
};

static const unsigned translation_cycles[] = {
    [IN_L1_TLB] = 0, [IN_L2_TLB] = 8, [IN_PAGE_TABLE] = 70};
static const unsigned data_cycles[] = {
    [IN_L1] = 4,    [IN_L2] = 16,         [IN_L3] = 48, [IN_PEER] = 90, [IN_PEER_MODIFIED] = 130,
    [IN_RAM] = 240, [IN_REMOTE_RAM] = 420};

struct tlb_entry {
    uint64_t page, frame;
    uint64_t generation; // it is valid while this is the TLB's
};

static struct memory {
    uint64_t generation;
    struct tlb_entry l1_tlb[PAGE_SIZES][L1_TLB_ENTRIES], l2_tlb[PAGE_SIZES][L2_TLB_ENTRIES];
    uint32_t l1[L1_LINES], l2[L2_LINES], l3[L3_LINES];
    uint32_t modified[L2_LINES]; // the lines that it wrote last
} memories[MOST_CPUS];

static unsigned shift_of(unsigned size)
{
    return PAGE_SHIFT + size * TABLE_SHIFT;
}

static struct tlb_entry *slot_for(struct cpu *cpu, enum tlb_level level, unsigned size,
                                  uint64_t address)
{
    struct memory *memory = &memories[cpu->number];
    uint64_t page = address >> shift_of(size);
    return level == IN_L1_TLB ? &memory->l1_tlb[size][page % L1_TLB_ENTRIES]
                              : &memory->l2_tlb[size][page % L2_TLB_ENTRIES];
}

static bool search_tlb(struct cpu *cpu, enum tlb_level level, uint64_t address, unsigned *size,
                       uint64_t *frame)
{
    for (*size = 0; *size < PAGE_SIZES; ++*size) {
        const struct tlb_entry *entry = slot_for(cpu, level, *size, address);
        *frame = entry->frame;
        if (entry->page == address >> shift_of(*size) &&
            entry->generation == memories[cpu->number].generation)
            return true;
    }
    return false;
}

static bool walk_page_tables(struct cpu *cpu, uint64_t address, unsigned *size, uint64_t *frame)
{
    uint64_t entry = cpu_register(cpu, CR3);
    *size = PAGE_SIZES + 1;
    do {
        uint64_t index = (address >> shift_of(--*size)) % BIT(TABLE_SHIFT);
        cpu_physical_memory_rw((entry & FRAME_BITS) + index * sizeof(entry), &entry, sizeof(entry),
                               false);
    } while (*size && (entry & (ENTRY_PRESENT | ENTRY_IS_LEAF)) == ENTRY_PRESENT);
    *frame = entry & FRAME_BITS & -BIT(shift_of(*size));
    return entry & ENTRY_PRESENT;
}

static bool translate(struct cpu *cpu, struct access *access)
{
    uint64_t address = access->address, frame;
    unsigned size;
    if (search_tlb(cpu, IN_L1_TLB, address, &size, &frame))
        access->translation = IN_L1_TLB;
    else if (search_tlb(cpu, IN_L2_TLB, address, &size, &frame))
        access->translation = IN_L2_TLB;
    else if (walk_page_tables(cpu, address, &size, &frame))
        access->translation = IN_PAGE_TABLE;
    else
        return false;
    access->page_shift = shift_of(size);
    access->physical_address = frame + address % BIT(access->page_shift);
    for (enum tlb_level level = IN_L1_TLB; level < access->translation; level++)
        *slot_for(cpu, level, size, address) = (struct tlb_entry){
            address >> access->page_shift, frame, memories[cpu->number].generation};
    return true;
}

// Afterwards it does.
static bool holds(uint32_t *cache, size_t lines, uint32_t line)
{
    uint32_t evicted = cache[line % lines];
    cache[line % lines] = line;
    return evicted == line;
}

// Afterwards it does not.
static bool gives_up(uint32_t *cache, size_t lines, uint32_t line)
{
    bool held = cache[line % lines] == line;
    if (held)
        cache[line % lines] = 0;
    return held;
}

static enum cache_level fetch(struct cpu *cpu, uint64_t physical_address)
{
    struct memory *memory = &memories[cpu->number], *peer = &memories[!cpu->number];
    uint32_t line = (uint32_t)(physical_address >> LINE_SHIFT);
    if (holds(memory->l1, L1_LINES, line))
        return IN_L1;
    if (holds(memory->l2, L2_LINES, line))
        return IN_L2;
    if (holds(memory->l3, L3_LINES, line))
        return IN_L3;
    if (peer->l1[line % L1_LINES] == line || peer->l2[line % L2_LINES] == line)
        return gives_up(peer->modified, L2_LINES, line) ? IN_PEER_MODIFIED : IN_PEER;
    return (physical_address >= SECOND_NODE) == cpu->number ? IN_RAM : IN_REMOTE_RAM;
}

static void take_over(struct cpu *cpu, uint64_t physical_address)
{
    struct memory *peer = &memories[!cpu->number];
    uint32_t line = (uint32_t)(physical_address >> LINE_SHIFT);
    if (holds(memories[cpu->number].modified, L2_LINES, line))
        return;
    gives_up(peer->modified, L2_LINES, line);
    gives_up(peer->l1, L1_LINES, line);
    gives_up(peer->l2, L2_LINES, line);
    gives_up(peer->l3, L3_LINES, line);
}

bool memory_access(struct cpu *cpu, struct access *access)
{
    if (!translate(cpu, access))
        return false;
    access->data = fetch(cpu, access->physical_address);
    if (access->is_store)
        take_over(cpu, access->physical_address);
    access->translation_cycles = translation_cycles[access->translation];
    access->data_cycles = data_cycles[access->data];
    cpu->stalled_cycles += access->translation_cycles + access->data_cycles - data_cycles[IN_L1];
    return true;
}

void memory_forget_page(struct cpu *cpu, uint64_t address)
{
    for (enum tlb_level level = IN_L1_TLB; level < IN_PAGE_TABLE; level++)
        for (unsigned size = 0; size < PAGE_SIZES; size++)
            slot_for(cpu, level, size, address)->generation = 0;
}

void memory_forget_pages(struct cpu *cpu)
{
    memories[cpu->number].generation++;
}
