// The statistics of a trial on simulated rounds, and the reading of its measures.
#include "pagesnoop/perf/event.h"
#include "pagesnoop/trial/counters.h"
#include "pagesnoop/trial/profile_limits.h"
#include "pagesnoop/trial/speedup.h"
#include "trial/progress.h"

#include "support/check.h"
#include "support/kept_stream.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    TRIALS = 400,
    PAIRS = 60
};

// A machine whose speed wanders and sinks, with a neighbour that takes a third in bursts.
struct machine {
    uint64_t random;
    double level;
    uint64_t burst; // rounds left
};

static double between(struct machine *machine, double reach)
{
    return reach * ((double)seeded_below(&machine->random, 2001) / 1000 - 1);
}

static double next_rate(struct machine *machine)
{
    machine->level += between(machine, 0.02) - 0.004;
    machine->burst -= machine->burst > 0;
    if (!seeded_below(&machine->random, 25))
        machine->burst = 1 + seeded_below(&machine->random, 6);
    return exp(machine->level + between(machine, 0.04)) * (machine->burst ? 0.67 : 1);
}

static void add_pair(struct machine *machine, double gain, round_pairs *pairs)
{
    double rates[] = {next_rate(machine), 0};
    rates[1] = next_rate(machine);
    uint64_t first = seeded_below(&machine->random, 2);
    VECTOR_PUSH(pairs, (struct round_pair){rates[first], gain * rates[!first]});
}

static struct speedup simulate(struct machine *machine, double gain, size_t count)
{
    round_pairs pairs = {0};
    machine->level = 0;
    while (pairs.count < count)
        add_pair(machine, gain, &pairs);
    struct speedup speedup = speedup_estimate(&pairs, false);
    VECTOR_FREE(&pairs);
    return speedup;
}

static void the_interval_holds_the_truth_through_drift_and_bursts(void **state)
{
    struct machine machine = {.random = 1};
    const size_t counts[] = {5, 12, PAIRS};
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        unsigned missed = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            struct speedup speedup = simulate(&machine, 1.25, counts[i]);
            missed += speedup.low > 1.25 || speedup.high < 1.25;
        }
        assert_in_range(missed, TRIALS / 100, TRIALS * 8 / 100);
    }
}

static void five_percent_is_resolved_and_nothing_is_no_difference(void **state)
{
    struct machine machine = {.random = 2};
    unsigned faster = 0, same = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        faster += simulate(&machine, 1.05, PAIRS).verdict == SPEED_FASTER;
        same += simulate(&machine, 1, 2 * PAIRS).verdict == SPEED_SAME;
    }
    assert_true(faster > TRIALS * 9 / 10);
    assert_true(same > TRIALS * 9 / 10);
}

static void stopping_at_a_liked_result_does_not_inflate_the_errors(void **state)
{
    struct machine machine = {.random = 3};
    unsigned fooled = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        round_pairs pairs = {0};
        bool stops = false;
        for (machine.level = 0; pairs.count < PAIRS && !stops;) {
            add_pair(&machine, 1, &pairs);
            struct speedup speedup = speedup_estimate(&pairs, true);
            stops = speedup.known && (speedup.low > 1 || speedup.high < 1);
        }
        fooled += stops;
        VECTOR_FREE(&pairs);
    }
    assert_true(fooled <= TRIALS / 20);
}

static void an_unclear_trial_says_how_long_it_would_need(void **state)
{
    struct machine machine = {.random = 4};
    unsigned unclear = 0, settled = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct speedup speedup = simulate(&machine, 1.03, 10);
        if (speedup.verdict != SPEED_UNCLEAR)
            continue;
        unclear++;
        settled += simulate(&machine, 1.03, (size_t)fmin(10 * speedup.more_needed, 500)).verdict !=
                   SPEED_UNCLEAR;
    }
    assert_true(unclear > TRIALS / 4);
    assert_true(settled > unclear * 2 / 3);
}

static void counts_are_read_as_programs_print_them(void **state)
{
    const char *const good[] = {"1234567",
                                "  1234567\r\n",
                                "total_commands_processed:1234567\r\n",
                                "1,234,567\n",
                                "1234567 jobs.log\n",
                                "\n1234567.0\n\n",
                                "done=1234567",
                                "http_requests_total{code=\"200\",job=\"a\"} 1.234567e+06\n"};
    const char *const bad[] = {"", "\n", "many", "12 34", "12\n34\n", "-5", "nan", "1,5", "12ms"};
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        double count = 0;
        assert_null(progress_parse(good[i], &count));
        assert_int_equal((uint64_t)count, 1234567);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        AUTO_ERROR struct error *error = progress_parse(bad[i], &(double){0});
        assert_non_null(error);
    }
}

// A CPU that retires one instruction a nanosecond.
static int open_with_pmu(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
                         unsigned long flags)
{
    struct perf_event_attr clock = *attr;
    clock.type = PERF_TYPE_SOFTWARE;
    clock.config = PERF_COUNT_SW_TASK_CLOCK;
    return perf_open_syscall(&clock, pid, cpu, group_fd, flags);
}

static void instructions_are_counted_where_there_is_a_pmu(void **state)
{
    struct counters counters;
    perf_replace_open(open_with_pmu);
    assert_null(
        counters_init(&counters, &(pid_vector){.items = &(pid_t){getpid()}, .count = 1}, true));
    perf_replace_open(NULL);
    struct counts from = counters_read(&counters), to = from;
    while (to.cpu_seconds < from.cpu_seconds + 0.1)
        to = counters_read(&counters);
    assert_float_equal((to.instructions - from.instructions) / 1e9,
                       to.cpu_seconds - from.cpu_seconds, 0.05);
    counters_deinit(&counters);
}

static void a_profile_from_bursts_tells_no_speed(void **state)
{
    struct round_samples samples = {.tried = 50, .rest = 50};
    assert_null(profile_flaw(&samples, &samples));
    samples.share_off = 0.97;
    AUTO_FREE char *flaw = profile_flaw(&samples, &samples);
    assert_non_null(strstr(flaw, "bursts"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_holds_the_truth_through_drift_and_bursts),
        cmocka_unit_test(five_percent_is_resolved_and_nothing_is_no_difference),
        cmocka_unit_test(stopping_at_a_liked_result_does_not_inflate_the_errors),
        cmocka_unit_test(an_unclear_trial_says_how_long_it_would_need),
        cmocka_unit_test(counts_are_read_as_programs_print_them),
        cmocka_unit_test(a_profile_from_bursts_tells_no_speed),
        cmocka_unit_test(instructions_are_counted_where_there_is_a_pmu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
