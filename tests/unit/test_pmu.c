// The text of sysfs and /proc/cpuinfo.
#include "support/check.h"

#include "pagesnoop/perf/cpu_model.h"
#include "pagesnoop/perf/pmu.h"

static void split_ranges_fill_from_the_low_bits(void **state)
{
    struct pmu_format format;
    struct perf_event_attr attr = {.config = 0xffcd};
    assert_true(pmu_format_parse("config:8-15,40-47", &format));
    assert_true(pmu_format_apply(&format, 0x1234, &attr));
    assert_int_equal(attr.config, 0x1200000034cd);
    assert_false(pmu_format_apply(&format, 0x10000, &attr));
    assert_int_equal(attr.config, 0x1200000034cd);

    assert_true(pmu_format_parse("config1:0-63", &format));
    assert_true(pmu_format_apply(&format, UINT64_MAX, &attr));
    assert_int_equal(attr.config1, UINT64_MAX);
    assert_true(pmu_format_parse("config2:5", &format));
    assert_true(pmu_format_apply(&format, 1, &attr));
    assert_int_equal(attr.config2, 32);
}

static void malformed_formats_are_refused(void **state)
{
    const char *texts[] = {"",           "config",     "config:",   "config:64",
                           "config:9-8", "config3:0",  "config:1,", "config:1-",
                           "config:-1",  "config:1 2", "bits:0",    "config:99999999999999999999"};
    struct pmu_format format;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_false(pmu_format_parse(texts[i], &format));
}

static void terms_are_hex_decimal_or_bare(void **state)
{
    const char *text = "event=0xcd,ldlat=030,edge";
    const struct pmu_term expected[] = {{"event", 0xcd}, {"ldlat", 30}, {"edge", 1}};
    struct pmu_term term;
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        assert_true(pmu_term_parse(&text, &term));
        assert_string_equal(term.name, expected[i].name);
        assert_int_equal(term.value, expected[i].value);
    }
    assert_string_equal(text, "");

    const char *malformed[] = {"", "event=?", "event=0x", "../type=1", "event=1;"};
    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
        assert_false(pmu_term_parse(&malformed[i], &term));
}

static void the_cpu_is_known_from_cpuinfo_or_perfs_id(void **state)
{
    struct cpu_model cpu = cpu_model_from_cpuinfo("vendor_id\t: AuthenticAMD\n"
                                                  "model name\t: Some CPU\n"
                                                  "cpu family\t: 25\n"
                                                  "model\t\t: 17\n"
                                                  "flags\t\t: fpu hypervisor\n");
    assert_int_equal(cpu.vendor, VENDOR_AMD);
    assert_int_equal(cpu.family, 25);
    assert_int_equal(cpu.model, 17);
    assert_string_equal(cpu.name, "Some CPU");
    assert_true(cpu.virtual_machine);

    cpu = cpu_model_from_id("GenuineIntel,6,85,4");
    assert_int_equal(cpu.vendor, VENDOR_INTEL);
    assert_int_equal(cpu.model, 85);
    assert_int_equal(cpu_model_from_id("0x00000000410fd080").vendor, VENDOR_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(split_ranges_fill_from_the_low_bits),
        cmocka_unit_test(malformed_formats_are_refused),
        cmocka_unit_test(terms_are_hex_decimal_or_bare),
        cmocka_unit_test(the_cpu_is_known_from_cpuinfo_or_perfs_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
