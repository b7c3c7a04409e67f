// Pairing the ends of faults, their percentiles, and the verdict on them.
#include "support/check.h"
#include "support/toy_stream.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/latency.h"
#include "pagesnoop/tally/stall_tally.h"
#include "pipeline/fault_pairs.h"

#include <string.h>

static struct perf_record edge(uint32_t tid, uint32_t cpu, uint64_t time, uint64_t address)
{
    return (struct perf_record){.type = PERF_RECORD_SAMPLE,
                                .tid = tid,
                                .cpu = cpu,
                                .time = time,
                                .sample = {.address = address, .ip = 0x400}};
}

static void start(struct fault_pairs *pairs, struct perf_record record)
{
    fault_pairs_start(pairs, &record);
}

// 0 if it makes no pair.
static uint64_t end(struct fault_pairs *pairs, struct perf_record record)
{
    struct sample stall = {0};
    return fault_pairs_end(pairs, &record, false, &stall) ? stall.period : 0;
}

static void each_thread_has_its_own_fault(void **state)
{
    AUTO(fault_pairs_deinit) struct fault_pairs pairs = {0};
    start(&pairs, edge(1, 0, 100, 0x1000));
    start(&pairs, edge(2, 1, 110, 0x1000));
    assert_int_equal(end(&pairs, edge(2, 1, 130, 0x1000)), 20);
    assert_int_equal(end(&pairs, edge(1, 1, 150, 0x1000)), 50);
    assert_int_equal(pairs.untimed, 0);
}

static void a_missing_record_gives_no_pair(void **state)
{
    AUTO(fault_pairs_deinit) struct fault_pairs pairs = {0};
    assert_int_equal(end(&pairs, edge(1, 0, 50, 0x1000)), 0);
    start(&pairs, edge(1, 0, 100, 0x1000));
    assert_int_equal(end(&pairs, edge(1, 0, 150, 0x2000)), 0);

    // An end and the next start at one place are lost together, and the ring says so.
    start(&pairs, edge(1, 0, 200, 0x1000));
    fault_pairs_note(&pairs, &(struct perf_record){.type = PERF_RECORD_LOST});
    assert_int_equal(end(&pairs, edge(1, 0, 300, 0x1000)), 0);

    // The thread has moved on, and the full ring is yet to say so.
    start(&pairs, edge(1, 0, 400, 0x1000));
    pairs.doubt_until = 450;
    assert_int_equal(end(&pairs, edge(1, 1, 500, 0x1000)), 0);
    assert_int_equal(pairs.untimed, 4);
}

DEFINE_ORDER(ascending, uint64_t, COMPARE(*a, *b))

static void percentiles_are_at_most_3_percent_high(void **state)
{
    static uint64_t values[3000];
    for (size_t count = 1; count <= ARRAY_SIZE(values); count = 3 * count + 1) {
        AUTO(latencies_deinit) struct latencies latencies = {0};
        for (size_t i = 0; i < count; i++) {
            uint64_t draw = hash_u64(count + i);
            latencies_add(&latencies, values[i] = draw >> (30 + draw % 34));
        }
        qsort(values, count, sizeof(*values), ascending);
        uint64_t exact = values[(99 * count + 99) / 100 - 1];
        assert_in_range(latencies_percentile(&latencies, 99), exact, exact + exact / 32);
        assert_int_equal(latencies_percentile(&latencies, 100), values[count - 1]);
    }
    assert_string_equal(format_latency(1440).text, "1.4 us");
    assert_string_equal(format_latency(999600).text, "1.0 ms");
    assert_string_equal(format_latency(412 * MILLISECOND).text, "412 ms");
}

struct stalls {
    size_t count;
    uint64_t microseconds, shift_before, shift_after;
};

// `cure` is NULL for none.
static void assert_verdict(const struct stalls kinds[2], bool compacted, const char *verdict,
                           const char *cure)
{
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, NULL);
    AUTO(stall_tally_deinit) struct stall_tally tally;
    stall_tally_init(&tally, &collector);
    collector.sink.snapshots = true;
    AUTO(publisher_deinit) struct publisher publisher;
    toy_begin(&publisher, &collector.sink);
    struct sample stall = toy_process(&publisher, "/", 10, "toy");
    stall.event = 0;
    for (size_t i = 0; i < 2; i++) {
        const char *count = i && compacted ? "9" : "0";
        struct setting settings[] = {{0, SETTING_THP "defrag", "always"},
                                     {0, "vmstat/compact_stall", count},
                                     {0, "vmstat/thp_fault_fallback", count}};
        for (size_t each = 0; each < ARRAY_SIZE(settings); each++)
            publish_fact(&publisher, FACT_SETTING, &settings[each]);
        stall.period = kinds[i].microseconds * MICROSECOND;
        stall.earlier_shift = kinds[i].shift_before, stall.page_shift = kinds[i].shift_after;
        toy_repeat(&publisher, stall, kinds[i].count);
    }
    publish_advance(&publisher, SECOND);
    AUTO_FREE char *said = stall_tally_verdict(&tally);
    if (!starts_with(said, verdict))
        fail_msg("expected %s, got %s", verdict, said);
    AUTO_FREE char *given = stall_tally_cure(&tally);
    if (!cure != !given || (cure && !strstr(given, cure)))
        fail_msg("expected %s, got %s", cure ?: "no cure", given ?: "none");
}

static void the_verdict_follows_the_slow_faults(void **state)
{
    assert_verdict((struct stalls[]){{9000, 2, 0, 12}, {3, 8000, 0, 21}}, false,
                   "Huge pages cause the spikes", "cleared whole");
    assert_verdict((struct stalls[]){{1, 3000, 0, 12}, {500, 90, 21, 12}}, false,
                   "Huge pages cause the spikes", "after a fork");
    assert_verdict((struct stalls[]){{20, 8000, 0, 12}, {3, 60, 0, 21}}, false,
                   "Huge pages do not cause", NULL);
    assert_verdict((struct stalls[]){{20, 8000, 0, 12}, {3, 60, 0, 21}}, true,
                   "Whether huge pages cause the spikes cannot be told", "defer");
    assert_verdict((struct stalls[]){{20, 8000, 0, 0}, {9, 2, 0, 12}}, false, "Whether", NULL);
    assert_verdict((struct stalls[]){{20, 2, 0, 12}, {3, 30, 0, 21}}, true,
                   "No single page fault made a spike: the longest took 30.0 us", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_has_its_own_fault),
        cmocka_unit_test(a_missing_record_gives_no_pair),
        cmocka_unit_test(percentiles_are_at_most_3_percent_high),
        cmocka_unit_test(the_verdict_follows_the_slow_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
