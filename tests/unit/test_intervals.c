// Cutting a live stream into the intervals of `top`.
#include "pagesnoop/base/clock.h"
#include "support/toy_stream.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void start(struct toy_stream *stream, size_t most_kept)
{
    struct interval_options options = {
        .length = SECOND, .spec.keys = {{KEY_COMM}, 1}, .most_kept = most_kept};
    options.kept_columns = most_kept ? view_columns(&options.spec) : 0;
    toy_stream_init(stream, &options);
}

static void assert_interval(const struct interval *interval, uint64_t start_ms, uint64_t end_ms,
                            uint64_t samples)
{
    assert_int_equal(interval->start, start_ms * MILLISECOND);
    assert_int_equal(interval->end, end_ms * MILLISECOND);
    assert_int_equal(interval->result.summary.duration, (end_ms - start_ms) * MILLISECOND);
    assert_int_equal(interval->result.summary.samples, samples);
}

static void one_batch_is_cut_by_sample_time(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, 0);
    struct sample sample = toy_process(&stream.publisher, "/", 7, "seven");
    const uint64_t times[] = {0, 999999, 1000000, 3000001, 3400000, 3450000};
    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        sample.time = times[i];
        publish_sample(&stream.publisher, &sample);
    }
    publish_advance(&stream.publisher, 3500 * MILLISECOND);
    assert_int_equal(stream.intervals.count, 3);
    publish_fact(&stream.publisher, FACT_END, &(struct end){3500 * MILLISECOND});

    assert_int_equal(stream.intervals.count, 4);
    assert_interval(stream.intervals.items[0], 0, 1000, 2);
    assert_interval(stream.intervals.items[1], 1000, 2000, 1);
    assert_interval(stream.intervals.items[2], 2000, 3000, 0);
    assert_interval(stream.intervals.items[3], 3000, 3500, 3);
}

static void an_empty_remainder_is_shown_only_if_it_is_everything(void **state)
{
    for (uint64_t end = 500; end <= 1500; end += 1000) {
        AUTO(toy_stream_deinit) struct toy_stream stream;
        start(&stream, 0);
        publish_fact(&stream.publisher, FACT_END, &(struct end){end * MILLISECOND});
        assert_int_equal(stream.intervals.count, 1);
        assert_interval(stream.intervals.items[0], 0, min_u64(end, 1000), 0);
    }
}

static void a_slow_consumer_gets_a_longer_interval_and_loses_nothing(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, 0);
    struct sample sample = toy_process(&stream.publisher, "/", 7, "seven");
    stream.full = true;
    for (; sample.time < 2500000; sample.time += 100000)
        publish_sample(&stream.publisher, &sample);
    publish_advance(&stream.publisher, 2500 * MILLISECOND);
    assert_int_equal(stream.intervals.count, 0);
    stream.full = false;
    publish_advance(&stream.publisher, 3 * SECOND);
    assert_int_equal(stream.intervals.count, 1);
    assert_interval(stream.intervals.items[0], 0, 3000, 25);
}

static void losses_are_counted_by_interval_and_in_all(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, 0);
    for (uint64_t second = 1; second <= 2; second++) {
        publish_fact(&stream.publisher, FACT_LOSS, &(struct loss){.lost = 10 * second});
        publish_advance(&stream.publisher, second * SECOND);
    }
    assert_int_equal(stream.intervals.items[1]->result.summary.lost, 20);
    assert_int_equal(stream.intervals.items[1]->catalog.lost, 30);
}

static void a_retired_id_lasts_until_its_interval_ends(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, 100);
    struct sample sample = toy_process(&stream.publisher, "/", 7, "seven");
    publish_sample(&stream.publisher, &sample);
    publish_retirement(&stream.publisher, FACT_THREAD, sample.thread);
    publish_advance(&stream.publisher, SECOND / 2);
    publish_advance(&stream.publisher, 2 * SECOND);

    assert_string_equal(table_row(&stream.intervals.items[0]->result.table, 0)->text, "seven");
    assert_non_null(catalog_thread(&stream.intervals.items[0]->catalog, sample.thread));
    assert_null(catalog_thread(&stream.intervals.items[1]->catalog, sample.thread));
}

static void a_retired_id_lasts_while_another_leads_to_it(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, 100);
    struct sample sample = toy_process(&stream.publisher, "/", 7, "seven");
    uint64_t process = stream.publisher.last_id[FACT_PROCESS];
    publish_retirement(&stream.publisher, FACT_PROCESS, process);
    publish_advance(&stream.publisher, 2 * SECOND);
    publish_retirement(&stream.publisher, FACT_THREAD, sample.thread);
    publish_retirement(&stream.publisher, FACT_MAPPING, sample.mapping);
    publish_advance(&stream.publisher, 4 * SECOND);

    assert_non_null(catalog_process(&stream.intervals.items[1]->catalog, process));
    assert_null(catalog_process(&stream.intervals.items[3]->catalog, process));
}

static void thinning_bounds_the_kept_samples_without_bias(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, 4096);
    struct sample even = toy_process(&stream.publisher, "/", 2, "even");
    struct sample odd = toy_process(&stream.publisher, "/", 3, "odd");
    for (int i = 0; i < 100000; i++)
        publish_sample(&stream.publisher, i % 2 ? &odd : &even);
    publish_advance(&stream.publisher, SECOND);

    const struct interval *interval = stream.intervals.items[0];
    assert_int_equal(interval->result.summary.samples, 100000);
    assert_int_equal(interval->thinning, 32);
    assert_in_range(interval->samples.count, 2900, 3350);
    size_t odd_ones = 0;
    for (size_t i = 0; i < interval->samples.count; i++)
        odd_ones += interval->samples.columns[SAMPLE_THREAD][i] == odd.thread;
    assert_in_range(100 * odd_ones / interval->samples.count, 46, 53);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_batch_is_cut_by_sample_time),
        cmocka_unit_test(an_empty_remainder_is_shown_only_if_it_is_everything),
        cmocka_unit_test(a_slow_consumer_gets_a_longer_interval_and_loses_nothing),
        cmocka_unit_test(losses_are_counted_by_interval_and_in_all),
        cmocka_unit_test(a_retired_id_lasts_until_its_interval_ends),
        cmocka_unit_test(a_retired_id_lasts_while_another_leads_to_it),
        cmocka_unit_test(thinning_bounds_the_kept_samples_without_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
