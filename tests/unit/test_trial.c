// The statistics of a trial on simulated rounds, and the reading of its measures.
#include "pagesnoop/perf/event.h"
#include "pagesnoop/trial/counters.h"
#include "pagesnoop/trial/figures.h"
#include "pagesnoop/trial/profile_limits.h"
#include "pagesnoop/trial/runs.h"
#include "pagesnoop/trial/variants.h"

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
    struct speedup speedup = speedup_estimate(&pairs, LOOK_ONLY, 1);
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
            struct speedup speedup = speedup_estimate(&pairs, LOOK_EARLY, 1);
            stops = speedup.known && (speedup.low > 1 || speedup.high < 1);
        }
        fooled += stops;
        VECTOR_FREE(&pairs);
    }
    assert_true(fooled <= TRIALS / 20);
}

// As a trial by restart does it. Returns whether any rival's interval misses the truth.
static bool misses_when_stopping(struct machine *machine, double gain, size_t rivals, size_t most,
                                 size_t *rounds)
{
    bool misses = false;
    for (size_t rival = 0; rival < rivals; rival++) {
        round_pairs pairs = {0};
        bool is_settled = false;
        for (machine->level = 0; pairs.count < most && !is_settled;) {
            add_pair(machine, gain, &pairs);
            is_settled = speedup_is_settled(&pairs, rivals);
        }
        struct speedup found =
            speedup_estimate(&pairs, is_settled ? LOOK_EARLY : LOOK_LAST, rivals);
        misses |= found.low > gain || found.high < gain;
        *rounds += pairs.count;
        VECTOR_FREE(&pairs);
    }
    return misses;
}

static void stopping_once_the_answer_is_known_keeps_the_error_rate(void **state)
{
    const struct {
        double gain;
        size_t rivals, most, trials, mean_rounds;
    } cases[] = {{1, 1, 10, 2000, 10},  {1, 1, 40, 2000, 40},    {1, 3, 20, 1000, 20},
                 {1, 1, 300, 500, 120}, {1.05, 1, 40, 1000, 40}, {1.3, 1, 300, 1000, 12}};
    struct machine machine = {.random = 5};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        size_t missed = 0, rounds = 0;
        for (size_t trial = 0; trial < cases[i].trials; trial++)
            missed += misses_when_stopping(&machine, cases[i].gain, cases[i].rivals, cases[i].most,
                                           &rounds);
        assert_in_range(missed, 0, cases[i].trials / 20);
        assert_in_range(rounds / cases[i].trials / cases[i].rivals, 4, cases[i].mean_rounds);
    }
}

// The medians say slower here, and the pairs faster.
static void a_time_and_its_speedup_agree(void **state)
{
    struct run usual[] = {{.figures = {1}}, {.figures = {2}}, {.figures = {3}}};
    struct run changed[] = {{.figures = {1.9}}, {.figures = {1.9}}, {.figures = {4}}};
    struct variant variant = {0};
    runs_conclude(&(run_list){usual, 3, 3}, &(run_list){changed, 3, 3}, LOOK_ONLY, 1, &variant);
    assert_true(variant.speedup.value > 1);
    assert_float_equal(variant.speed.real, 2 * variant.speedup.value, 1e-6);
    assert_false(variant.latency.known || variant.peak_bytes.known);
    VECTOR_FREE(&variant.pairs);
}

static void a_pattern_finds_the_whole_number_of_its_last_match(void **state)
{
    const char *const good[][2] = {{"tps = ([0-9.]+)", "tps = 7 (so far)\ntps = 1234.5 (in all)"},
                                   {".*([0-9.]+) requests", "GET: 1234.5 requests"},
                                   {"([\\d.]+)\\s+ops", "1,234.5 ops"},
                                   {"([0-9,.]+) ops", "1,234.5 ops"},
                                   {"^(\\d+)", "1\n1234.5\nin 7 s"},
                                   {"avg:(.*)", "avg:   1234.5ms"},
                                   {"Latency +([0-9.]+)", "Latency   1.2345s  2ms"},
                                   {"p50=([0-9.]+)", "p50=1234500 usec, p99=2 sec"},
                                   {"IOPS=([0-9.]+)", "IOPS=1.2345k, BW=5MiB/s"},
                                   {"([0-9.]+) sets", "1234.5 sets"},
                                   {"^[0-9]+,([0-9.]+),", "7,1234.5,100"}};
    const char *const bad[][2] = {
        {"tps = ([0-9.]+)", "nothing"}, {"= (.*)", "= none"}, {"= ([0-9.]+)", "= 0.00"},
        {"= ([0-9,]+)", "= 1,5"},       {"[0-9]+", "5"},      {"([0-9]+", "5"}};
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        double number = 0;
        assert_null(pattern_read(good[i][0], good[i][1], &number));
        assert_float_equal(number, 1234.5, 1e-6);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        AUTO_ERROR struct error *error = pattern_read(bad[i][0], bad[i][1], &(double){0});
        assert_non_null(error);
    }
}

static void a_variant_is_split_as_by_a_shell(void **state)
{
    launch_variants variants = {0};
    assert_null(
        launch_variants_parse("mine: A='x y' B=$HOME -c \"d\\\"e\" C=1 f\\ g ''", &variants));
    AUTO_FREE char *line = launch_variant_line(variants.items, (char *[]){(char[]){"run"}, NULL});
    assert_string_equal(line, "A='x y' B='$HOME' run -c 'd\"e' 'C=1' 'f g' ''");
    const char *const bad[] = {"mine:again", "A=1", ":x", "empty: ", "glibc:x", "open:'x"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        AUTO_ERROR struct error *error = launch_variants_parse(bad[i], &variants);
        assert_true(error && error->usage);
    }
    launch_variants_deinit(&variants);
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
                                "{\"done\":1234567}",
                                "{\n  \"p99\": \"1234567\",\n  \"state\": \"up\"\n}",
                                "[1234567]",
                                "\357\273\2771234567\r\n",
                                "1.234.567",
                                "1'234'567",
                                "1\342\200\257234\342\200\257567",
                                "http_requests_total{code=\"200\",job=\"a\"} 1.234567e+06\n"};
    const char *const bad[] = {"",
                               "\n",
                               "many",
                               "12 34",
                               "12\n34\n",
                               "-5",
                               "nan",
                               "1,5",
                               "12ms",
                               "done=5, at=1700000000",
                               "{\"done\":5,\"at\":170}",
                               "12345,678",
                               "1 234"};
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
    counters_init(&counters, &(pid_vector){.items = &(pid_t){getpid()}, .count = 1}, true);
    assert_true(counters_add_instructions(&counters));
    perf_replace_open(NULL);
    struct counts from = counters_read(&counters), to = from;
    while (to.cpu_seconds < from.cpu_seconds + 0.1)
        to = counters_read(&counters);
    assert_float_equal((to.work - from.work) / 1e9, to.cpu_seconds - from.cpu_seconds, 0.05);
    counters_deinit(&counters);
}

static void a_profile_whose_rest_changes_tells_no_speed(void **state)
{
    struct round_samples samples = {.tried = 50, .rest = 50};
    struct round_profile profile = {.all_threads = {.count = 100000, .weight = 100000}};
    for (uint64_t ip = 1; ip <= 4; ip++) {
        map_slot(&profile.sites, ip, false)->number = 10000;
        map_slot(&profile.sites, ip, true)->number = 12000;
    }
    assert_null(profile_flaw(&samples, &samples, round_profile_skew(&profile)));
    map_slot(&profile.sites, 4, true)->number = 8000;
    assert_float_equal(round_profile_skew(&profile), 1.2 / 1.1, 1e-6);
    AUTO_FREE char *flaw = profile_flaw(&samples, &samples, round_profile_skew(&profile));
    assert_non_null(strstr(flaw, "changed their speed"));
    map_deinit(&profile.sites);
}

static void a_profile_is_given_up_only_far_beyond_its_limits(void **state)
{
    assert_false(profile_is_hopeless(&(struct round_samples){.tried = 2e7}));
    assert_false(profile_is_hopeless(&(struct round_samples){.tried = 96e7, .rest = 4e7}));
    assert_true(profile_is_hopeless(&(struct round_samples){.tried = 99e7, .rest = 1e7}));
    assert_true(profile_is_hopeless(&(struct round_samples){.rest = 4e8, .unplaced = 6e8}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_holds_the_truth_through_drift_and_bursts),
        cmocka_unit_test(five_percent_is_resolved_and_nothing_is_no_difference),
        cmocka_unit_test(stopping_at_a_liked_result_does_not_inflate_the_errors),
        cmocka_unit_test(stopping_once_the_answer_is_known_keeps_the_error_rate),
        cmocka_unit_test(a_time_and_its_speedup_agree),
        cmocka_unit_test(a_pattern_finds_the_whole_number_of_its_last_match),
        cmocka_unit_test(a_variant_is_split_as_by_a_shell),
        cmocka_unit_test(an_unclear_trial_says_how_long_it_would_need),
        cmocka_unit_test(counts_are_read_as_programs_print_them),
        cmocka_unit_test(a_profile_whose_rest_changes_tells_no_speed),
        cmocka_unit_test(a_profile_is_given_up_only_far_beyond_its_limits),
        cmocka_unit_test(instructions_are_counted_where_there_is_a_pmu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
