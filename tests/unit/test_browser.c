// Drilling down, sorting and searching on the screen of `top`, without a terminal.
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/browser.h"
#include "support/toy_stream.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct fixture {
    struct toy_stream stream;
    struct browser browser;
    struct sample web, cron;
};

static void next_interval(struct fixture *fixture)
{
    size_t count = fixture->stream.intervals.count;
    publish_advance(&fixture->stream.publisher, (count + 1) * SECOND);
    browser_show(&fixture->browser, TAKE(fixture->stream.intervals.items[count]));
}

// /web has 100 samples. /db has 10 in cron and 50 in postgres: 10 on its heap, and 30 and 10 in two
// blocks of its pool.
static void fixture_init(struct fixture *fixture)
{
    struct view_spec spec = {.keys = {{KEY_CGROUP}, 1}};
    toy_stream_init(&fixture->stream,
                    &(struct interval_options){SECOND, spec, browser_columns(&spec), 1000, NULL});
    browser_init(&fixture->browser, &spec, true);
    struct publisher *publisher = &fixture->stream.publisher;
    fixture->web = toy_process(publisher, "/web", 10, "nginx");
    fixture->cron = toy_process(publisher, "/db", 20, "cron");
    toy_repeat(publisher, fixture->web, 100);
    toy_repeat(publisher, fixture->cron, 10);
    struct sample sample = toy_process(publisher, "/db", 30, "postgres");
    toy_repeat(publisher, sample, 10);
    sample = toy_mapping(publisher, sample,
                         (struct mapping){.start = GIB, .end = 2 * GIB, .name = "[anon:pool]"});
    toy_repeat(publisher, sample, 10);
    sample.address += 4 * MIB + 8;
    toy_repeat(publisher, sample, 30);
    next_interval(fixture);
}

static void fixture_deinit(struct fixture *fixture)
{
    browser_deinit(&fixture->browser);
    toy_stream_deinit(&fixture->stream);
}

static struct cell at_cursor(const struct browser *browser, const char *name)
{
    int column = table_find_column(&browser->result.table, name);
    assert_true(column >= 0);
    return table_row(&browser->result.table, browser->listed.items[browser->cursor])[column];
}

static void enter_goes_from_cgroup_to_function_and_back_returns(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture);
    struct browser *browser = &fixture.browser;
    browser_move(browser, 1);
    browser_enter(browser);
    assert_int_equal(browser->listed.count, 2);
    assert_string_equal(at_cursor(browser, "process").text, "postgres");
    browser_enter(browser);
    assert_string_equal(at_cursor(browser, "mapping").text, "[anon:pool]");
    assert_float_equal(at_cursor(browser, "percent").real, 80, 0.001);
    browser_enter(browser);
    assert_false(at_cursor(browser, "function").known);
    assert_int_equal(at_cursor(browser, "samples").number, 40);
    browser_enter(browser);
    assert_int_equal(browser->levels.count, 4);
    browser_regroup(browser, 1);
    assert_int_equal(browser->listed.count, 2);
    assert_int_equal(at_cursor(browser, "block").number, GIB + 4 * MIB);
    assert_float_equal(at_cursor(browser, "percent").real, 75, 0.001);
    browser_enter(browser);
    assert_int_equal(browser->levels.count, 4);

    for (int i = 0; i < 5; i++)
        browser_back(browser);
    assert_int_equal(browser->levels.count, 1);
    assert_string_equal(at_cursor(browser, "cgroup").text, "/db");
}

static void the_cursor_stays_on_a_row_that_changes_rank(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture);
    browser_move(&fixture.browser, 1);
    toy_repeat(&fixture.stream.publisher, fixture.web, 1);
    toy_repeat(&fixture.stream.publisher, fixture.cron, 2);
    next_interval(&fixture);
    assert_int_equal(fixture.browser.cursor, 0);
    assert_string_equal(at_cursor(&fixture.browser, "cgroup").text, "/db");
}

static void a_row_that_goes_quiet_leaves_an_empty_list(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture);
    struct browser *browser = &fixture.browser;
    browser_enter(browser);
    next_interval(&fixture);
    browser_move(browser, 1);
    browser_enter(browser);
    browser_sort(browser, 1);
    assert_int_equal(browser->listed.count, 0);
    assert_int_equal(browser->levels.count, 2);
}

static void sorting_skips_empty_columns_and_reverses(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture);
    struct browser *browser = &fixture.browser;
    const char *expected[] = {"pages", "huge_percent", "cgroup"};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        browser_sort(browser, 1);
        assert_string_equal(browser_level(browser)->sort, expected[i]);
    }
    assert_string_equal(at_cursor(browser, "cgroup").text, "/db");
    browser_reverse(browser);
    assert_string_equal(at_cursor(browser, "cgroup").text, "/web");
}

static void a_search_hides_rows_but_keeps_their_shares(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture);
    struct browser *browser = &fixture.browser;
    browser_regroup(browser, 1);
    buffer_printf(&browser_level(browser)->search, "CRON");
    browser_search_changed(browser);
    assert_int_equal(browser->listed.count, 1);
    assert_float_equal(at_cursor(browser, "percent").real, 6.25, 0.001);
    browser_back(browser);
    assert_int_equal(browser->listed.count, 3);
}

static void coverage_does_not_fall_as_the_run_goes_on(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture);
    fixture.web.period = 10 * MILLISECOND;
    for (uint64_t second = 1; second <= 5; second++) {
        fixture.web.time = second * SECOND / MICROSECOND;
        toy_repeat(&fixture.stream.publisher, fixture.web, 100);
        publish_advance(&fixture.stream.publisher, second * SECOND);
        publish_fact(&fixture.stream.publisher, FACT_TOTALS,
                     &(struct totals){.time = (second + 1) * SECOND,
                                      .user_time = optional_of(second * SECOND)});
        next_interval(&fixture);
        assert_float_equal(evidence_coverage(&fixture.browser.result.summary.evidence).real, 100,
                           0.01);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(coverage_does_not_fall_as_the_run_goes_on),
        cmocka_unit_test(enter_goes_from_cgroup_to_function_and_back_returns),
        cmocka_unit_test(the_cursor_stays_on_a_row_that_changes_rank),
        cmocka_unit_test(a_row_that_goes_quiet_leaves_an_empty_list),
        cmocka_unit_test(sorting_skips_empty_columns_and_reverses),
        cmocka_unit_test(a_search_hides_rows_but_keeps_their_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
