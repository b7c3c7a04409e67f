// The counters of `top --format prometheus`.
#include "pagesnoop/output/prometheus.h"
#include "support/toy_stream.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define BASE_PAGES "page_size=\"4096\",page_kind=\"base\",event=\"cpu-clock\"} "

static struct interval_aggregator *metrics;

static void start(struct toy_stream *stream, uint64_t length, size_t limit)
{
    metrics = prometheus_create(limit, NULL);
    toy_stream_init(stream, &(struct interval_options){.length = length, .aggregator = metrics});
}

static char *export(struct toy_stream *stream, uint64_t time)
{
    publish_advance(&stream->publisher, time);
    prometheus_destroy(metrics);
    return xstrdup(stream->intervals.items[stream->intervals.count - 1]->rendering);
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no %s in:\n%s", part, text);
}

static void counters_add_up_over_intervals(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, SECOND, 10);
    struct sample sample = toy_process(&stream.publisher, "/db", 7, "db");
    toy_repeat(&stream.publisher, sample, 3);
    sample.time = 1500000;
    toy_repeat(&stream.publisher, sample, 4);
    sample.page_shift = sample.page_kind = 0;
    toy_repeat(&stream.publisher, sample, 2);
    sample.cause = CAUSE_NO_ACCESS;
    sample.accuracy = sample.mapping = 0;
    toy_repeat(&stream.publisher, sample, 5);
    publish_fact(&stream.publisher, FACT_LOSS, &(struct loss){.lost = 11, .throttled = 1});

    AUTO_FREE char *text = export(&stream, 3 * SECOND);
    assert_has(text, "\npagesnoop_samples_total{cgroup=\"/db\"," BASE_PAGES "7\n");
    assert_has(text, "\npagesnoop_sample_weight_total{cgroup=\"/db\"," BASE_PAGES "7000\n");
    assert_has(text, "page_size=\"\",page_kind=\"\",event=\"cpu-clock\"} 2\n");
    assert_has(text, "\npagesnoop_unaddressed_samples_total{cause=\"no_access\"} 5\n");
    assert_has(text, "\npagesnoop_lost_records_total 11\n");
    assert_has(text, "\npagesnoop_throttles_total 1\n");
}

static void cgroups_past_the_limit_are_counted_as_other(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, SECOND, 2);
    for (int i = 1; i <= 100; i++) {
        AUTO_FREE char *path = xasprintf("/%d", i);
        toy_repeat(&stream.publisher, toy_process(&stream.publisher, path, i, "job"), i);
    }
    AUTO_FREE char *text = export(&stream, SECOND);
    assert_has(text, "{cgroup=\"/100\"," BASE_PAGES "100\n");
    assert_has(text, "{cgroup=\"/99\"," BASE_PAGES "99\n");
    assert_has(text, "{cgroup=\"other\"," BASE_PAGES "4851\n");
    assert_null(strstr(text, "/98"));
}

static void an_idle_cgroup_makes_room_for_another(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, PROMETHEUS_IDLE_TIME, 1);
    toy_repeat(&stream.publisher, toy_process(&stream.publisher, "/old", 1, "job"), 1);
    struct sample sample = toy_process(&stream.publisher, "/new", 2, "job");
    sample.time = 2 * PROMETHEUS_IDLE_TIME / MICROSECOND;
    toy_repeat(&stream.publisher, sample, 1);
    AUTO_FREE char *text = export(&stream, 3 * PROMETHEUS_IDLE_TIME);
    assert_has(text, "{cgroup=\"/new\"," BASE_PAGES "1\n");
    assert_null(strstr(text, "/old"));
}

static void a_name_cannot_leave_its_label(void **state)
{
    AUTO(toy_stream_deinit) struct toy_stream stream;
    start(&stream, SECOND, 1);
    toy_repeat(&stream.publisher, toy_process(&stream.publisher, "/a\"} 1\n\\\xff", 1, "job"), 1);
    AUTO_FREE char *text = export(&stream, SECOND);
    assert_has(text, "{cgroup=\"/a\\\"} 1\\\\x0a\\\\x5c\\\\xff\"," BASE_PAGES "1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_add_up_over_intervals),
        cmocka_unit_test(cgroups_past_the_limit_are_counted_as_other),
        cmocka_unit_test(an_idle_cgroup_makes_room_for_another),
        cmocka_unit_test(a_name_cannot_leave_its_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
