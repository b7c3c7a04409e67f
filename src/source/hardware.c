#include "source/hardware.h"

#include "pagesnoop/base/alloc.h"

#include <errno.h>

void *hardware_state_create(const char *cpu_id)
{
    struct hardware_state state = {.cpu = cpu_id ? cpu_model_from_id(cpu_id) : cpu_model_read(),
                                   .live = !cpu_id};
    return xmemdup(&state, sizeof(state));
}

struct error *hardware_absent(const char *feature, enum cpu_vendor vendor)
{
    struct cpu_model cpu = cpu_model_read();
    const char *maker = vendor == VENDOR_AMD ? "AMD" : "Intel";
    struct error *error = NULL;
    if (cpu.vendor != vendor)
        error = error_hint(error_new("%s needs an %s CPU", feature, maker),
                           "leave the choice to --source auto");
    else if (cpu.virtual_machine)
        error = error_hint(error_new("this virtual machine has no PMU with %s", feature),
                           "use a bare-metal machine, or --source timer");
    else
        error = error_hint(error_new("the kernel lists no PMU with %s", feature),
                           "check that the firmware settings and the kernel's configuration "
                           "enable it, or use --source timer");
    error->errnum = ENODEV;
    return error;
}

struct error *hardware_use_whole_cpus(struct sampling_plan *plan, const char *why)
{
    AUTO_FREE char *caveat =
        xasprintf("%s: all processes are interrupted, and only the %s's samples are kept", why,
                  plan->scope == SCOPE_TASK ? "target" : "cgroup");
    plan_add_caveat(plan, caveat);
    plan->scope = SCOPE_CPU;
    for (struct planned_event *event = plan->events; event < plan->events + plan->event_count;
         event++) {
        event->attr.inherit = event->leader.inherit = 0;
        TRY(planned_event_error(event, SCOPE_CPU, planned_event_try(event, SCOPE_CPU)));
    }
    return NULL;
}

bool hardware_hides_mode(const struct decode_request *request, const struct sample *sample)
{
    const struct hardware_state *state = request->state;
    if (!state->live)
        return false;
    if (sample->mode == MODE_UNKNOWN) // a guest's, whose addresses are not the process's
        return true;
    // The microcode of a user instruction can touch kernel data, such as descriptor tables.
    return !request->event->kernel &&
           (sample->mode == MODE_KERNEL || address_is_kernel(sample->address));
}

// Newer kernels number the level; the older bit mask stays beside it.
static enum level numbered_level(union perf_mem_data_src source)
{
    enum {
        L1 = 1,
        L2 = 2,
        L3 = 3,
        L4 = 4,
        L2_MISS_BUFFER = 5,
        L0 = 7,
        CXL = 9,
        IO = 10,
        ANY_CACHE = 11,
        FILL_BUFFER = 12,
        RAM = 13,
        PMEM = 14,
    };
    static const enum level levels[16] = {
        [L0] = LEVEL_L1,   [L1] = LEVEL_L1,           [L2] = LEVEL_L2,
        [L3] = LEVEL_L3,   [FILL_BUFFER] = LEVEL_LFB, [L2_MISS_BUFFER] = LEVEL_LFB,
        [RAM] = LEVEL_RAM, [PMEM] = LEVEL_PMEM,       [CXL] = LEVEL_CXL,
        [IO] = LEVEL_IO,
    };
    unsigned number = source.mem_lvl_num;
    if (source.mem_remote && number == RAM)
        return LEVEL_REMOTE_RAM;
    if (source.mem_remote && (number == ANY_CACHE || (number >= L1 && number <= L4)))
        return LEVEL_REMOTE_CACHE;
    return levels[number];
}

static enum level level_of(union perf_mem_data_src source)
{
    static const struct {
        unsigned bits;
        enum level level;
    } masks[] = {
        {PERF_MEM_LVL_L1, LEVEL_L1},
        {PERF_MEM_LVL_LFB, LEVEL_LFB},
        {PERF_MEM_LVL_L2, LEVEL_L2},
        {PERF_MEM_LVL_L3, LEVEL_L3},
        {PERF_MEM_LVL_LOC_RAM, LEVEL_RAM},
        {PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, LEVEL_REMOTE_RAM},
        {PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, LEVEL_REMOTE_CACHE},
        {PERF_MEM_LVL_IO, LEVEL_IO},
    };
    // Before Skylake the kernel numbers remote RAM as a remote L3, and only the mask is right.
    enum level level = source.mem_lvl & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2) &&
                               source.mem_lvl_num == PERF_MEM_LVLNUM_L3
                           ? LEVEL_REMOTE_RAM
                           : numbered_level(source);
    for (size_t i = 0; !level && i < ARRAY_SIZE(masks); i++)
        if (source.mem_lvl & masks[i].bits)
            level = masks[i].level;
    // With "miss", that is where the data was not.
    static const enum level misses[LEVEL_COUNT] = {
        [LEVEL_L1] = LEVEL_L1_MISS, [LEVEL_L2] = LEVEL_L2_MISS, [LEVEL_L3] = LEVEL_L3_MISS};
    bool missed = (source.mem_lvl & (PERF_MEM_LVL_HIT | PERF_MEM_LVL_MISS)) == PERF_MEM_LVL_MISS;
    return missed ? misses[level] : level;
}

static enum tlb tlb_of(union perf_mem_data_src source)
{
    if (source.mem_dtlb & PERF_MEM_TLB_NA)
        return TLB_UNKNOWN;
    // Arm's SPE sets the walker's bit for every access, beside "hit" or "miss".
    if (source.mem_dtlb & PERF_MEM_TLB_MISS)
        return TLB_MISS;
    return source.mem_dtlb & PERF_MEM_TLB_HIT ? TLB_HIT : TLB_UNKNOWN;
}

static enum snoop snoop_of(union perf_mem_data_src source, enum level level)
{
    // Intel's driver calls it a hit when RAM serves a line that may be shared.
    if (level == LEVEL_RAM || level == LEVEL_REMOTE_RAM)
        return source.mem_snoop > PERF_MEM_SNOOP_NA ? SNOOP_MISS : SNOOP_UNKNOWN;
    if (source.mem_snoop & PERF_MEM_SNOOP_HITM)
        return SNOOP_MODIFIED;
    if (source.mem_snoopx) // a clean line was forwarded, or came from a peer
        return SNOOP_HIT;
    return source.mem_snoop == PERF_MEM_SNOOP_HIT    ? SNOOP_HIT
           : source.mem_snoop == PERF_MEM_SNOOP_MISS ? SNOOP_MISS
           : source.mem_snoop == PERF_MEM_SNOOP_NONE ? SNOOP_NONE
                                                     : SNOOP_UNKNOWN;
}

void hardware_describe_access(const struct perf_sample *record, struct sample *sample)
{
    union perf_mem_data_src source = {.val = record->data_source};
    if (source.mem_op & PERF_MEM_OP_STORE)
        sample->op = OP_STORE;
    else if (source.mem_op & PERF_MEM_OP_LOAD)
        sample->op = OP_LOAD;
    sample_set_level(sample, level_of(source));
    sample->tlb = tlb_of(source);
    sample->snoop = snoop_of(source, sample->level);
    sample->latency = record->weight;
}

void hardware_note_lost_address(struct sample *sample)
{
    if (sample->op && sample->cause == CAUSE_NO_ACCESS)
        sample->cause = CAUSE_UNREPORTED;
}
