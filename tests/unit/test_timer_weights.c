// The weights of timer samples while the period changes.
#include "pipeline/timer_weights.h"
#include "support/check.h"

enum {
    USUAL = 1000,
    ORIGINAL = 7,
    COPY = 8
};

static uint64_t weigh(struct timer_weights *weights, uint64_t time, uint64_t taker,
                      uint64_t reported, bool is_first)
{
    struct perf_record record = {
        .id = ORIGINAL, .time = time, .sample = {.stream_id = taker, .period = reported}};
    return timer_weights_of(weights, &record, is_first);
}

static void an_original_weighs_the_period_in_force_whatever_it_reports(void **state)
{
    AUTO(timer_weights_deinit) struct timer_weights weights;
    timer_weights_init(&weights, USUAL);
    timer_weights_change(&weights, 300, 10);
    timer_weights_change(&weights, 100, 20);
    timer_weights_change(&weights, 400, 30);
    timer_weights_change(&weights, USUAL, 40);
    assert_int_equal(weigh(&weights, 5, ORIGINAL, USUAL, false), USUAL);
    assert_int_equal(weigh(&weights, 15, ORIGINAL, USUAL, false), 300);
    assert_int_equal(weigh(&weights, 35, ORIGINAL, 100, false), 400);
    assert_int_equal(weigh(&weights, 45, ORIGINAL, 100, false), USUAL);
}

static void a_copy_keeps_its_period_and_a_brief_threads_end_is_added(void **state)
{
    AUTO(timer_weights_deinit) struct timer_weights weights;
    timer_weights_init(&weights, USUAL);
    timer_weights_change(&weights, 100, 10);
    assert_int_equal(weigh(&weights, 15, COPY, USUAL, true), USUAL);
    assert_int_equal(weigh(&weights, 16, COPY, 300, true), 450);
    assert_int_equal(weigh(&weights, 17, COPY, 300, false), 300);
}

static void a_fixed_rate_keeps_the_reported_period(void **state)
{
    AUTO(timer_weights_deinit) struct timer_weights weights;
    timer_weights_init(&weights, 0);
    assert_int_equal(weigh(&weights, 5, ORIGINAL, 300, true), 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_original_weighs_the_period_in_force_whatever_it_reports),
        cmocka_unit_test(a_copy_keeps_its_period_and_a_brief_threads_end_is_added),
        cmocka_unit_test(a_fixed_rate_keeps_the_reported_period),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
