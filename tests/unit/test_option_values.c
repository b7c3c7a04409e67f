#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/query/filter.h"
#include "support/check.h"

typedef struct error *parser(const char *text, uint64_t *value);

// The spellings are split by '|'.
static void assert_all_mean(parser *parse, const char *spellings, uint64_t expected)
{
    AUTO_FREE char *copy = xstrdup(spellings);
    for (char *rest = copy, *text; (text = strsep(&rest, "|"));) {
        uint64_t value = 0;
        assert_succeeds(parse(text, &value));
        if (value != expected)
            fail_msg("'%s' is read as %llu", text, (unsigned long long)value);
    }
}

static void assert_all_refused(parser *parse, const char *spellings)
{
    AUTO_FREE char *copy = xstrdup(spellings);
    for (char *rest = copy, *text; (text = strsep(&rest, "|"));) {
        uint64_t value = 0;
        AUTO_ERROR struct error *error = parse(text, &value);
        if (!error || !error->usage)
            fail_msg("'%s' is no usage error", text);
    }
}

static void sizes_are_binary(void **state)
{
    assert_all_mean(parse_size, "2M|2m|2MB|2MiB|2mib|2048k|2097152|2 M| 2M\n|2.0M|02M", 2 * MIB);
    assert_all_mean(parse_size, "1.5G|1536M", 1536 * MIB);
    assert_all_refused(parse_size, "|M|-1|2X|2M2|1e3|0x10|1..5|.|99999999999999999999|9999999T");
}

static void times_are_seconds_unless_they_say(void **state)
{
    assert_all_mean(parse_duration, "90|90s|90S|1.5m|1m30s|90000ms|90 sec", 90 * SECOND);
    assert_all_mean(parse_duration, "500ms|.5|0.5s|500000us", 500 * MILLISECOND);
    assert_all_refused(parse_duration, "|s|-1|1x|1m30|1,5|inf|nan|999999999d");
}

static void counts_are_whole_and_decimal(void **state)
{
    assert_all_mean(parse_count, "4000|4k|4K|0.004m", 4000);
    assert_all_mean(parse_frequency, "4000|4k|4kHz|4000 Hz", 4000);
    assert_all_refused(parse_count, "|1.5|-4|4 4|four");
}

static void percentages_run_from_0_to_100(void **state)
{
    double percent = -1;
    assert_succeeds(parse_percent("99.5%", &percent));
    assert_true(percent == 99.5);
    assert_succeeds(parse_percent("0", &percent));
    assert_true(percent == 0);
    assert_fails_with(parse_percent("100.1", &percent), "from 0 to 100");
    assert_fails_with(parse_percent("-1", &percent), "from 0 to 100");
}

static void numbers_read_well(void **state)
{
    assert_string_equal(format_size(4096).text, "4K");
    assert_string_equal(format_size(1536 * MIB).text, "1.5G");
    assert_string_equal(format_size(789 * MIB + 4096).text, "789M");
    assert_string_equal(format_size(10 * GIB + 470 * MIB).text, "10G");
    assert_string_equal(format_size(10 * GIB + 512 * MIB).text, "11G");
    assert_string_equal(format_size(UINT64_MAX).text, "16E");
    assert_string_equal(format_count(999).text, "999");
    assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(format_duration(250 * MILLISECOND).text, "250 ms");
    assert_string_equal(format_duration(9990 * MILLISECOND).text, "10.0 s");
}

static void cpu_lists_take_ranges(void **state)
{
    struct cpu_list list;
    assert_succeeds(cpu_list_parse("8,0-3,2\n", &list));
    assert_int_equal(cpu_list_count(&list), 5);
    assert_int_equal(cpu_list_next(&list, 4), 8);
    AUTO_FREE char *text = cpu_list_format(&list);
    assert_string_equal(text, "0-3,8");
    static const char *const wrong[] = {"3-1", "-1", "1-", "a", "0-99999", "4294967296"};
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        AUTO_ERROR struct error *error = cpu_list_parse(wrong[i], &list);
        assert_true(error && error->usage);
    }
}

static void keys_take_either_case_and_separator(void **state)
{
    struct key_list keys = {0};
    assert_succeeds(key_list_parse("PAGE_SIZE, comm,page-size,", &keys));
    assert_int_equal(keys.count, 2);
    assert_true(keys.items[0] == KEY_PAGE_SIZE && keys.items[1] == KEY_COMM);
    assert_fails_with(key_list_parse("", &keys), "unknown key");
    assert_fails_with(key_list_parse("comm,maping", &keys), "did you mean 'mapping'");
}

static void names_in_conditions_can_hold_anything(void **state)
{
    AUTO(filter_deinit) struct filter filter = {0};
    assert_succeeds(filter_add_where(&filter, "Function!=f(a\\, b),x!=y,\\x75nknown,unknown,z\\"));
    const struct filter_term *term = filter.terms.items;
    assert_true(term->key == KEY_FUNCTION && term->negated);
    assert_int_equal(term->values.count, 5);
    assert_string_equal(term->values.items[0].name, "f(a, b)");
    assert_string_equal(term->values.items[1].name, "x!=y");
    assert_string_equal(term->values.items[2].name, "unknown");
    assert_null(term->values.items[3].name);
    assert_string_equal(term->values.items[4].name, "z\\");
}

static void ranges_exclude_their_end(void **state)
{
    AUTO(filter_deinit) struct filter filter = {0};
    assert_succeeds(filter_add_range(&filter, "0X1000 - 2000"));
    assert_succeeds(filter_add_time(&filter, "1.5m-"));
    const struct filter_value *addresses = filter.terms.items[0].values.items;
    const struct filter_value *times = filter.terms.items[1].values.items;
    assert_true(addresses->first == 0x1000 && addresses->last == 0x1fff);
    assert_true(times->first == 90 * SECOND && times->last == UINT64_MAX);
}

static void a_wrong_filter_changes_nothing(void **state)
{
    AUTO(filter_deinit) struct filter filter = {0};
    assert_fails_with(filter_add_where(&filter, "comm"), "not a condition");
    assert_fails_with(filter_add_where(&filter, "=a"), "unknown key");
    assert_fails_with(filter_add_where(&filter, "comm=a,"), "missing");
    assert_fails_with(filter_add_where(&filter, "pid="), "missing");
    assert_fails_with(filter_add_where(&filter, "pid=-1"), "not a whole number");
    assert_fails_with(filter_add_where(&filter, "page-size=4K,2"), "no page has a size of '2'");
    assert_fails_with(filter_add_where(&filter, "op=read"), "unknown op");
    assert_fails_with(filter_add_range(&filter, "1000"), "not a range");
    assert_fails_with(filter_add_range(&filter, "1-10000000000000000"), "not an address");
    assert_fails_with(filter_add_range(&filter, "2-1"), "ends before it starts");
    assert_fails_with(filter_add_time(&filter, "-"), "not a range");
    assert_fails_with(filter_add_time(&filter, "1-1000ms"), "is empty");
    assert_true(!filter.terms.count && !filter.pins.count && !filter.description);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_binary),
        cmocka_unit_test(times_are_seconds_unless_they_say),
        cmocka_unit_test(counts_are_whole_and_decimal),
        cmocka_unit_test(percentages_run_from_0_to_100),
        cmocka_unit_test(numbers_read_well),
        cmocka_unit_test(cpu_lists_take_ranges),
        cmocka_unit_test(keys_take_either_case_and_separator),
        cmocka_unit_test(names_in_conditions_can_hold_anything),
        cmocka_unit_test(ranges_exclude_their_end),
        cmocka_unit_test(a_wrong_filter_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
