// IBS registers from real machines, and the corners of each encoding.
#include "support/check.h"
#include "support/perf_file.h"

#include "source/ibs_registers.h"

enum {
    ZEN2 = 0x3ff,
    ZEN4 = 0xbff,
    ZEN5 = 0x81bff,
};

#define BIT(number) (UINT64_C(1) << (number))
#define LOAD (BIT(0) | BIT(17) | BIT(18))
#define PAST_L2 (BIT(7) | BIT(20))
#define WALKED (BIT(2) | BIT(3) | UINT64_C(90) << 48)

static const struct cpu_model genoa = {.vendor = VENDOR_AMD, .family = 0x19, .model = 0x11};

static struct ibs_op decode_on(const struct cpu_model *cpu, struct ibs_raw raw)
{
    struct ibs_op op;
    assert_true(ibs_op_decode(&raw, sizeof(raw), cpu, &op));
    return op;
}

static struct ibs_op decode(uint32_t capabilities, uint64_t data2, uint64_t data3)
{
    return decode_on(&genoa, (struct ibs_raw){capabilities, 0, 0x400, 0, data2, data3, 0x9000, 0});
}

static void assert_op(struct ibs_op op, struct ibs_op expected)
{
    assert_int_equal(op.ip, expected.ip);
    assert_int_equal(op.address, expected.address);
    assert_int_equal(op.op, expected.op);
    assert_int_equal(op.level, expected.level);
    assert_int_equal(op.tlb, expected.tlb);
    assert_int_equal(op.latency, expected.latency);
    assert_int_equal(op.tlb_latency, expected.tlb_latency);
    assert_int_equal(op.tlb_page_size, expected.tlb_page_size);
    assert_int_equal(op.snoop, expected.snoop);
}

// From Kim Phillips's patch that added IBS decoding to perf, August 2021.
static void published_store_to_a_4k_page(void **state)
{
    struct ibs_raw raw = {ZEN2, 0x9e009e8968, 0x56016b2ea73d, 0xb0002,
                          2,    0xc60002,     0x7f133c319ce0, 0x270485ce0};
    assert_op(decode_on(&genoa, raw),
              (struct ibs_op){0x56016b2ea73d, 0x7f133c319ce0, OP_STORE, false, LEVEL_L1, TLB_HIT, 0,
                              0, 4 * KIB, SNOOP_NONE});
}

// From perf-amd-ibs(1). The data source is defined for loads only.
static void published_store_to_a_2m_page(void **state)
{
    struct ibs_raw raw = {ZEN4, 0x2c30006186a, 0xffffffff8204aea7, 0x10002550001,
                          0x13, 0x31960092,    0xff110008a5398920, 0x8a5398920};
    assert_op(decode_on(&genoa, raw),
              (struct ibs_op){0xffffffff8204aea7, 0xff110008a5398920, OP_STORE, false,
                              LEVEL_L2_MISS, TLB_HIT, 0, 0, 2 * MIB, SNOOP_UNKNOWN});
    raw.data3 ^= BIT(0) | BIT(1);
    assert_int_equal(decode_on(&genoa, raw).level, LEVEL_REMOTE_RAM);
}

// From the perf patch for Zen 4's extensions, which gives no addresses.
static void published_load_from_a_peer_cache(void **state)
{
    assert_op(decode(ZEN4, 2, 0x681d1700a1),
              (struct ibs_op){0x400, 0x9000, OP_LOAD, true, LEVEL_REMOTE_CACHE, TLB_HIT, 104, 0,
                              GIB, SNOOP_MODIFIED});
    assert_int_equal(decode(ZEN4, 2 | BIT(5), 0x681d1700a1).snoop, SNOOP_HIT);
    struct cpu_model vermeer = {.vendor = VENDOR_AMD, .family = 0x19, .model = 0x21};
    struct ibs_raw raw = {ZEN2, 0, 0x400, 0, 2, 0x681d1700a1, 0x9000, 0};
    assert_int_equal(decode_on(&vermeer, raw).snoop, SNOOP_UNKNOWN);
}

// A whole record from a Genoa machine, in the blog post "AMD IBS" of May 2025.
static void published_record_of_a_load_from_dram(void **state)
{
    static const uint64_t words[] = {0x0078400100000009, 0xffffffff81143526, 0,
                                     0x00006be48949167b, 0x00000000000183aa, 0,
                                     0x00000bff00000044, 0x000005410007f424, 0xffffffff81143526,
                                     0x0000000004f70200, 0x0000000000000023, 0x000001dc14d700a1,
                                     0xffff899f7c3b5784, 0x0000011f7c3b5784, 0xffffffff81143534};
    struct perf_event_attr attr = {.sample_period = 1000000,
                                   .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                                  PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                                  PERF_SAMPLE_CPU | PERF_SAMPLE_RAW};
    struct perf_record record;
    struct ibs_op op;
    assert_true(perf_record_parse(&attr, words, sizeof(words), &record));
    assert_int_equal(record.time, 118629299983995);
    assert_int_equal(record.sample.period, 1000000);
    assert_true(ibs_op_decode(record.sample.raw, record.sample.raw_size, &genoa, &op));
    assert_op(op, (struct ibs_op){0xffffffff81143526, 0xffff899f7c3b5784, OP_LOAD, true, LEVEL_RAM,
                                  TLB_HIT, 476, 0, GIB, SNOOP_MISS});
    assert_false(ibs_op_decode(record.sample.raw, 40, &genoa, &op));
}

static void invalid_registers_are_not_believed(void **state)
{
    assert_op(decode(ZEN4, 3, BIT(17) | PAST_L2), (struct ibs_op){.ip = 0x400});
    assert_op(decode(ZEN4, 0, BIT(0) | WALKED),
              (struct ibs_op){.ip = 0x400, .op = OP_LOAD, .level = LEVEL_L1, .snoop = SNOOP_NONE});
    struct ibs_op uncached = decode(ZEN4, 3, LOAD | PAST_L2 | BIT(14) | UINT64_C(50) << 32);
    assert_int_equal(uncached.level, LEVEL_UNKNOWN);
    assert_int_equal(uncached.latency, 0);
    struct ibs_raw no_ip = {.capabilities = ZEN4, .ip = 0x400, .data = BIT(38)};
    assert_int_equal(decode_on(&genoa, no_ip).ip, 0);
}

static void before_zen5_only_tlb_hits_have_a_page_size(void **state)
{
    assert_int_equal(decode(ZEN4, 0, LOAD | BIT(2)).tlb, TLB_HIT);
    assert_int_equal(decode(ZEN4, 0, LOAD | BIT(2) | BIT(6)).tlb_page_size, 2 * MIB);
    assert_int_equal(decode(ZEN4, 0, LOAD | BIT(2) | BIT(19)).tlb_page_size, GIB);
    assert_op(
        decode(ZEN4, 0, LOAD | WALKED),
        (struct ibs_op){0x400, 0x9000, OP_LOAD, true, LEVEL_L1, TLB_MISS, 0, 90, 0, SNOOP_NONE});
}

static void zen5_numbers_the_page_size(void **state)
{
    const uint64_t sizes[] = {4 * KIB, 2 * MIB, GIB, 0};
    for (uint64_t code = 0; code < ARRAY_SIZE(sizes); code++)
        assert_op(decode(ZEN5, 0, LOAD | WALKED | code << 4 | BIT(6) | BIT(19)),
                  (struct ibs_op){0x400, 0x9000, OP_LOAD, true, LEVEL_L1, TLB_MISS, 0, 90,
                                  sizes[code], SNOOP_NONE});
}

static void newer_cpus_need_a_physical_address_for_tlb_fields(void **state)
{
    uint64_t data3 = (LOAD | WALKED) & ~BIT(18);
    assert_int_equal(decode(ZEN2, 0, data3).tlb_latency, 90);
    assert_int_equal(decode(ZEN4, 0, data3).tlb_latency, 0);
    assert_int_equal(decode(ZEN4, 0, data3).tlb, TLB_MISS);
    assert_op(
        decode(ZEN5, 0, data3),
        (struct ibs_op){
            .ip = 0x400, .address = 0x9000, .op = OP_LOAD, .level = LEVEL_L1, .snoop = SNOOP_NONE});
}

static void data_sources_follow_the_generation(void **state)
{
    static const struct {
        uint64_t data2;
        enum level early, extended;
    } cases[] = {{1, LEVEL_L2_MISS, LEVEL_L3},           {2, LEVEL_L3, LEVEL_REMOTE_CACHE},
                 {4, LEVEL_REMOTE_CACHE, LEVEL_L2_MISS}, {5, LEVEL_L2_MISS, LEVEL_REMOTE_CACHE},
                 {6, LEVEL_L2_MISS, LEVEL_PMEM},         {7, LEVEL_IO, LEVEL_IO},
                 {0x40, LEVEL_L2_MISS, LEVEL_CXL}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(decode(ZEN2, cases[i].data2, LOAD | PAST_L2).level, cases[i].early);
        assert_int_equal(decode(ZEN4, cases[i].data2, LOAD | PAST_L2).level, cases[i].extended);
    }
    assert_int_equal(decode(ZEN4, 3, LOAD | BIT(7)).level, LEVEL_L2);
    assert_int_equal(decode(ZEN4, 0, LOAD | BIT(1)).op, OP_STORE);
}

static void erratum_1293_hides_the_source_on_early_zen3(void **state)
{
    const struct cpu_model milan = {.vendor = VENDOR_AMD, .family = 0x19, .model = 1};
    const struct cpu_model vermeer = {.vendor = VENDOR_AMD, .family = 0x19, .model = 0x21};
    struct ibs_raw raw = {.capabilities = ZEN2, .data2 = 3, .data3 = LOAD | PAST_L2};
    assert_int_equal(decode_on(&milan, raw).level, LEVEL_RAM);
    raw.data3 |= BIT(16);
    assert_int_equal(decode_on(&milan, raw).level, LEVEL_LFB);
    assert_int_equal(decode_on(&vermeer, raw).level, LEVEL_RAM);
    raw.data3 = LOAD | BIT(7) | BIT(21);
    assert_int_equal(decode_on(&milan, raw).level, LEVEL_L1_MISS);
    assert_int_equal(decode_on(&(struct cpu_model){0}, raw).level, LEVEL_L1_MISS);
    assert_int_equal(decode_on(&vermeer, raw).level, LEVEL_L2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(published_store_to_a_4k_page),
        cmocka_unit_test(published_store_to_a_2m_page),
        cmocka_unit_test(published_load_from_a_peer_cache),
        cmocka_unit_test(published_record_of_a_load_from_dram),
        cmocka_unit_test(invalid_registers_are_not_believed),
        cmocka_unit_test(before_zen5_only_tlb_hits_have_a_page_size),
        cmocka_unit_test(zen5_numbers_the_page_size),
        cmocka_unit_test(newer_cpus_need_a_physical_address_for_tlb_fields),
        cmocka_unit_test(data_sources_follow_the_generation),
        cmocka_unit_test(erratum_1293_hides_the_source_on_early_zen3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
