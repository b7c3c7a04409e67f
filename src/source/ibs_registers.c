#include "source/ibs_registers.h"

#include "pagesnoop/base/cursor.h"

// Bit numbers. The capabilities are CPUID's, which the kernel puts before the registers.
enum {
    CAN_FLAG_INVALID_IP = 7,
    HAS_ZEN4_EXTENSIONS = 11,
    HAS_PAGE_SIZE_FIELD = 19, // from Zen 5
};
enum {
    DATA_IP_INVALID = 38,
    DATA2_REMOTE_NODE = 4,
    DATA2_LINE_IS_OWNED = 5, // and not modified
};
enum data3_bit {
    LOAD = 0,
    STORE = 1,
    L1_TLB_MISS = 2,
    L2_TLB_MISS = 3,
    L1_TLB_HIT_2M = 4, // with the next bit, the page size field
    L1_TLB_HIT_1G = 5,
    L2_TLB_HIT_2M = 6,
    L1_MISS = 7,
    UNCACHED = 14,
    JOINED_EARLIER_MISS = 16,
    LINEAR_ADDRESS_VALID = 17,
    PHYSICAL_ADDRESS_VALID = 18,
    L2_TLB_HIT_1G = 19,
    L2_MISS = 20,
    SOFTWARE_PREFETCH = 21,
    MISS_LATENCY = 32,
    TLB_REFILL_LATENCY = 48,
};

struct registers {
    uint32_t capabilities;
    uint64_t ip, data, data2, data3, address;
};

static bool bit(uint64_t word, unsigned number)
{
    return word >> number & 1;
}

// Erratum 1293: the first Zen 3 models misreport the L2 outcome and the data source of these ops.
// A CPU that we cannot identify might be one of them.
static bool source_is_unreliable(const struct registers *in, const struct cpu_model *cpu)
{
    bool affected = cpu->vendor == VENDOR_AMD ? cpu->family == 0x19 && cpu->model <= 0xf
                                              : !bit(in->capabilities, HAS_ZEN4_EXTENSIONS);
    return affected && (bit(in->data3, JOINED_EARLIER_MISS) || bit(in->data3, SOFTWARE_PREFETCH));
}

// Where a load that missed L2 was served from.
static enum level data_source(const struct registers *in)
{
    // Before Zen 4, the code for L3 also covers the caches of the node's other core complexes.
    static const enum level early[8] = {
        [2] = LEVEL_L3, [3] = LEVEL_RAM, [4] = LEVEL_REMOTE_CACHE, [7] = LEVEL_IO};
    static const enum level extended[32] = {
        [1] = LEVEL_L3,   [2] = LEVEL_REMOTE_CACHE, [3] = LEVEL_RAM, [5] = LEVEL_REMOTE_CACHE,
        [6] = LEVEL_PMEM, [7] = LEVEL_IO,           [8] = LEVEL_CXL};
    uint64_t low = in->data2 & 7;
    enum level level = bit(in->capabilities, HAS_ZEN4_EXTENSIONS)
                           ? extended[(in->data2 >> 6 & 3) << 3 | low]
                           : early[low];
    return level == LEVEL_RAM && bit(in->data2, DATA2_REMOTE_NODE) ? LEVEL_REMOTE_RAM : level;
}

static enum level serving_level(const struct registers *in, const struct cpu_model *cpu)
{
    if (!bit(in->data3, L1_MISS))
        return LEVEL_L1;
    enum level level = LEVEL_UNKNOWN;
    if (!source_is_unreliable(in, cpu)) {
        if (!bit(in->data3, L2_MISS))
            return LEVEL_L2;
        if (bit(in->data3, LOAD))
            level = data_source(in);
    }
    if (level)
        return level;
    if (bit(in->data3, JOINED_EARLIER_MISS))
        return LEVEL_LFB;
    return source_is_unreliable(in, cpu) ? LEVEL_L1_MISS : LEVEL_L2_MISS;
}

static enum snoop snoop_outcome(const struct registers *in, const struct cpu_model *cpu,
                                enum level level)
{
    if (level == LEVEL_L1 || level == LEVEL_L2)
        return SNOOP_NONE;
    if (level == LEVEL_RAM || level == LEVEL_REMOTE_RAM)
        return SNOOP_MISS;
    // Zen 3 does not tell the state of the line.
    bool tells_state =
        cpu->vendor == VENDOR_AMD
            ? cpu->family != 0x19 || (cpu->model > 0xf && (cpu->model < 0x20 || cpu->model > 0x5f))
            : bit(in->capabilities, HAS_ZEN4_EXTENSIONS);
    if (!tells_state || (level != LEVEL_L3 && level != LEVEL_REMOTE_CACHE))
        return SNOOP_UNKNOWN;
    return bit(in->data2, DATA2_LINE_IS_OWNED) ? SNOOP_HIT : SNOOP_MODIFIED;
}

static uint64_t tlb_page_size(const struct registers *in, enum tlb outcome)
{
    static const uint64_t sizes[4] = {4 * KIB, 2 * MIB, GIB, 0};
    if (bit(in->capabilities, HAS_PAGE_SIZE_FIELD))
        return sizes[in->data3 >> L1_TLB_HIT_2M & 3];
    // These bits describe hits, so after a walk their absence proves nothing.
    if (outcome == TLB_MISS)
        return 0;
    if (bit(in->data3, L1_TLB_HIT_1G) || bit(in->data3, L2_TLB_HIT_1G))
        return GIB;
    return bit(in->data3, L1_TLB_HIT_2M) || bit(in->data3, L2_TLB_HIT_2M) ? 2 * MIB : 4 * KIB;
}

static void decode_translation(const struct registers *in, struct ibs_op *op)
{
    bool translated = bit(in->data3, PHYSICAL_ADDRESS_VALID);
    if (!translated && bit(in->capabilities, HAS_PAGE_SIZE_FIELD))
        return;
    op->tlb = bit(in->data3, L1_TLB_MISS) && bit(in->data3, L2_TLB_MISS) ? TLB_MISS : TLB_HIT;
    op->tlb_page_size = tlb_page_size(in, op->tlb);
    if (translated || !bit(in->capabilities, HAS_ZEN4_EXTENSIONS))
        op->tlb_latency = in->data3 >> TLB_REFILL_LATENCY;
}

static bool read_registers(const void *raw, size_t size, struct registers *registers)
{
    struct cursor in = cursor_over(raw, size);
    registers->capabilities = cursor_u32(&in);
    cursor_u64(&in); // the control register
    registers->ip = cursor_u64(&in);
    registers->data = cursor_u64(&in);
    registers->data2 = cursor_u64(&in);
    registers->data3 = cursor_u64(&in);
    registers->address = cursor_u64(&in);
    return !in.failed;
}

bool ibs_op_decode(const void *raw, size_t size, const struct cpu_model *cpu, struct ibs_op *op)
{
    struct registers in;
    *op = (struct ibs_op){0};
    if (!read_registers(raw, size, &in))
        return false;
    if (!bit(in.capabilities, CAN_FLAG_INVALID_IP) || !bit(in.data, DATA_IP_INVALID))
        op->ip = in.ip;
    if (!bit(in.data3, LOAD) && !bit(in.data3, STORE))
        return true;

    op->loads = bit(in.data3, LOAD);
    op->op = bit(in.data3, STORE) ? OP_STORE : OP_LOAD;
    if (bit(in.data3, LINEAR_ADDRESS_VALID)) {
        op->address = in.address;
        decode_translation(&in, op);
    }
    if (bit(in.data3, UNCACHED)) // the cache fields then hold nothing
        return true;
    op->level = serving_level(&in, cpu);
    op->snoop = snoop_outcome(&in, cpu, op->level);
    if (bit(in.data3, LOAD) && bit(in.data3, L1_MISS))
        op->latency = in.data3 >> MISS_LATENCY & UINT16_MAX;
    return true;
}
