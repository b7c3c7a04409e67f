// The timer's schedule and weights, by replay: made-up loads and records, on a made-up clock.
#include "capture/bursts/choice.h"
#include "capture/bursts/schedule.h"
#include "pagesnoop/model/duty.h"
#include "pagesnoop/query/evidence.h"
#include "support/check.h"

#include <math.h>

#define START (1000 * SECOND)
#define ROUND (12 * MILLISECOND)

// For each second of sampling.
struct rates {
    double switches, brief_threads, cpus;
};

static const struct rates computing = {.switches = 100, .cpus = 1};
static const struct rates serving = {.switches = 80000, .cpus = 1};

struct replay {
    struct schedule schedule;
    uint64_t now, bursts, time_on;
    bool is_paused;
    double phase_weight, weight; // of the bursts in the first 30% of `program_period`, and of all
    uint64_t program_period;
};

static void replay_init(struct replay *replay, enum perf_scope scope, uint64_t seed)
{
    *replay = (struct replay){.now = START, .program_period = SECOND};
    schedule_init(&replay->schedule, &(struct schedule_options){.scope = scope,
                                                                .cpus = 4,
                                                                .start_time = START,
                                                                .seed = seed << 32,
                                                                .usual_period = MILLISECOND});
}

// Fractions of a count add up over the calls.
static uint64_t count_in(const struct replay *replay, double rate, uint64_t time)
{
    return (uint64_t)(rate * (double)(replay->time_on + time) / SECOND) -
           (uint64_t)(rate * (double)replay->time_on / SECOND);
}

static struct load sample_for(struct replay *replay, struct rates rates, uint64_t time)
{
    struct load load = {.time = time, .run_time = (uint64_t)(rates.cpus * (double)time)};
    load.switches = count_in(replay, rates.switches, time);
    load.starts = load.brief_threads = count_in(replay, rates.brief_threads, time);
    replay->time_on += time;
    return load;
}

static void take_burst(struct replay *replay, struct rates rates)
{
    struct planned_burst burst = schedule_next_burst(&replay->schedule, replay->now);
    assert_true(burst.time >= replay->now);
    assert_true(burst.time + burst.length <= replay->schedule.slot_end);
    replay->now = replay->schedule.slot_end;
    replay->bursts++;
    replay->weight += (double)burst.slot;
    if (burst.time % replay->program_period < replay->program_period * 3 / 10)
        replay->phase_weight += (double)burst.slot;
    struct load load = sample_for(replay, rates, burst.length);
    replay->is_paused = !schedule_may_resume(
        &replay->schedule, &load, &(struct burst_cost){.own_cpu_time = 200 * MICROSECOND});
}

// Returns the percentage of that time in which sampling was on.
static double run_for(struct replay *replay, struct rates rates, uint64_t time)
{
    uint64_t start = replay->now, time_on = replay->time_on;
    while (replay->now < start + time) {
        if (replay->is_paused) {
            take_burst(replay, rates);
            continue;
        }
        struct load load = sample_for(replay, rates, ROUND);
        replay->is_paused = schedule_must_pause(&replay->schedule, &load, replay->now += ROUND);
    }
    return 100 * (double)(replay->time_on - time_on) / (double)(replay->now - start);
}

static void a_cheap_target_is_sampled_all_the_time(void **state)
{
    struct replay replay;
    replay_init(&replay, SCOPE_TASK, 1);
    assert_true(run_for(&replay, computing, 60 * SECOND) == 100);
    assert_true(run_for(&replay, (struct rates){.switches = 5000, .cpus = 16}, 60 * SECOND) == 100);
    assert_true(run_for(&replay, (struct rates){.switches = 100}, 60 * SECOND) == 100);
    // A moment of switching, as at a program's start, is paid from savings.
    assert_true(run_for(&replay, serving, ROUND) == 100);
}

static void bursts_keep_the_loss_small_at_any_switch_rate(void **state)
{
    for (unsigned switches = 2000; switches < 200000; switches *= 2) {
        struct replay replay;
        replay_init(&replay, SCOPE_TASK, switches);
        double duty =
            run_for(&replay, (struct rates){.switches = switches, .cpus = 1}, 60 * SECOND);
        // At 8 us a switch, and at 15 us for each of 10,000 samples a second or more.
        double loss = duty * fmin(switches * 8e-6 + 0.15, 1);
        assert_true(loss > 0.5 && loss < 2.5);
    }
}

static void a_target_with_little_cpu_time_is_judged_by_that(void **state)
{
    struct replay replay;
    replay_init(&replay, SCOPE_CGROUP, 1);
    assert_true(run_for(&replay, (struct rates){.switches = 1000, .cpus = 0.1}, 60 * SECOND) < 10);
}

static void the_schedule_follows_the_load_both_ways(void **state)
{
    struct replay replay;
    replay_init(&replay, SCOPE_TASK, 1);
    for (int i = 0; i < 3; i++) {
        assert_true(run_for(&replay, serving, 10 * SECOND) < 3);
        run_for(&replay, computing, 2 * SECOND);
        assert_true(run_for(&replay, computing, 10 * SECOND) == 100);
    }
}

static void brief_threads_get_bursts_only_where_timers_follow_threads(void **state)
{
    struct rates rare_requests = {.brief_threads = 10, .cpus = 0.003};
    struct replay replay;
    replay_init(&replay, SCOPE_TASK, 1);
    // Most bursts see none of them, so a calm must last ever longer to be believed.
    run_for(&replay, rare_requests, 60 * SECOND);
    assert_true(run_for(&replay, rare_requests, 60 * SECOND) < 15);
    replay_init(&replay, SCOPE_CPU, 1);
    assert_true(run_for(&replay, (struct rates){.brief_threads = 2000, .cpus = 2}, 60 * SECOND) ==
                100);
}

static void dear_bursts_come_less_often(void **state)
{
    struct replay replay;
    replay_init(&replay, SCOPE_TASK, 1);
    run_for(&replay, serving, SECOND);
    struct load load = sample_for(&replay, serving, MILLISECOND);
    for (int i = 0; i < 50; i++)
        schedule_may_resume(&replay.schedule, &load,
                            &(struct burst_cost){.own_cpu_time = 2 * MILLISECOND});
    schedule_next_burst(&replay.schedule, replay.now);
    assert_int_equal(replay.schedule.slot_length, 512 * MILLISECOND);
    // None stands for the time in which the recorder was stopped.
    assert_true(schedule_next_burst(&replay.schedule, replay.now + 60 * SECOND).slot < SECOND);
}

// Also at the periods of the slots themselves.
static void a_periodic_program_mostly_gets_its_share_within_two_points(void **state)
{
    static const uint64_t periods[] = {10, 16, 32, 50, 64, 100, 128, 250, 1000};
    for (size_t i = 0; i < ARRAY_SIZE(periods); i++) {
        unsigned near = 0;
        double sum = 0;
        for (uint64_t seed = 1; seed <= 100; seed++) {
            struct replay replay;
            replay_init(&replay, SCOPE_TASK, seed);
            replay.program_period = periods[i] * MILLISECOND;
            run_for(&replay, serving, 30 * SECOND);
            double error = 100 * replay.phase_weight / replay.weight - 30;
            near += fabs(error) <= 2;
            sum += error;
        }
        assert_in_range(near, 85, 100);
        assert_true(fabs(sum / 100) < 1);
    }
}

static void chosen_threads_weigh_as_much_as_all_would(void **state)
{
    enum {
        THREADS = 500,
        BURSTS = 4000,
        HOT = 77
    };
    struct thread_choice choice = {.most = 20};
    double hot = 0, cold = 0;
    unsigned hot_chosen = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        pid_vector tids = {0};
        for (pid_t tid = 1; tid <= THREADS; tid++)
            VECTOR_PUSH(&tids, tid);
        thread_choice_make(&choice, &tids);
        assert_in_range(tids.count, 10, 21);
        VECTOR_FOR_EACH(tid, &tids) {
            *(*tid == HOT ? &hot : &cold) += thread_choice_weight(&choice, *tid);
            hot_chosen += *tid == HOT;
            thread_choice_learn(&choice, *tid, *tid == HOT ? MILLISECOND : 2 * MICROSECOND);
        }
        VECTOR_FREE(&tids);
    }
    // Until it is first chosen, it has one chance in 50.
    assert_true(fabs(hot / BURSTS - 1) < 0.05);
    assert_true(fabs(cold / BURSTS / (THREADS - 1) - 1) < 0.02);
    assert_in_range(hot_chosen, BURSTS * 95 / 100, BURSTS);
    thread_choice_deinit(&choice);
}

static const struct perf_event_attr timer_attr = {
    .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME, .sample_id_all = 1};

static void put_record(struct buffer *out, uint32_t type, uint16_t misc, uint64_t tid,
                       uint64_t microseconds)
{
    uint64_t ids = tid << 32 | tid, time = START + microseconds * MICROSECOND;
    uint64_t sample[] = {7, ids, time}, trailer[] = {ids, time, 7};
    struct perf_event_header header = {type, misc, sizeof(header) + sizeof(sample)};
    buffer_append(out, &header, sizeof(header));
    buffer_append(out, type == PERF_RECORD_SAMPLE ? sample : trailer, sizeof(sample));
}

static void each_thread_weighs_the_time_that_it_ran(void **state)
{
    AUTO_BUFFER struct buffer records = {0};
    // The first ticks twice in 250 us, once in the kernel. The second runs for less than a period.
    put_record(&records, PERF_RECORD_SAMPLE, 0, 1, 100);
    put_record(&records, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, 1, 250);
    put_record(&records, PERF_RECORD_SWITCH, 0, 2, 300);
    put_record(&records, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, 2, 340);
    put_record(&records, PERF_RECORD_SWITCH, 0, 3, 850);
    put_record(&records, PERF_RECORD_SAMPLE, 0, 3, 950);
    size_t record_size = records.size / 6;

    struct load_meter meter = {.attr = &timer_attr, .is_by_thread = true};
    struct load_window window = {START, START + MILLISECOND, .period = 100 * MICROSECOND};
    struct load load = load_measure(&meter, &window, &records, 0);
    assert_int_equal(records.size, 2 * record_size);
    assert_int_equal(load.switches, 2);
    assert_int_equal(load.run_time, 440 * MICROSECOND);
    // The third was asleep at the start, and so misses half a period.
    assert_int_equal(load.unsampled, (40 + 50) * MICROSECOND);
    assert_int_equal(timer_run_weight(&meter.runs.items[0], window.period), 125 * MICROSECOND);
    assert_int_equal(timer_run_weight(&meter.runs.items[2], window.period), 150 * MICROSECOND);
    load_meter_deinit(&meter);
}

static void bounds_rest_on_the_bursts_and_not_on_their_samples(void **state)
{
    struct duty duty = {0};
    for (uint64_t i = 0; i < 20; i++)
        duty_add(&duty, &(struct burst){i * 100 * MILLISECOND, optional_of(2 * MILLISECOND),
                                        100 * MILLISECOND, .run_time = 2 * MILLISECOND,
                                        .unsampled = MILLISECOND / 2});
    assert_true(fabs(duty_share_off(&duty, 2 * SECOND) - 0.98) < 1e-9);
    assert_true(fabs(duty_unsampled_ratio(&duty, 2 * SECOND) - 1 / 3.0) < 0.02);
    struct evidence evidence = {.samples = 10000, .known = 1};
    assert_true(evidence_bounds(&evidence, 1, 0, 0).low > 0.99);
    evidence.burst_noise = duty_noise(&duty, 2 * SECOND);
    assert_true(evidence_bounds(&evidence, 1, 0, 0).low < 0.85);

    duty_add(&duty, &(struct burst){.time = 2 * SECOND});
    assert_true(fabs(duty_share_off(&duty, 4 * SECOND) - 0.49) < 1e-9);
    struct duty later = duty_from(&duty, 3 * SECOND);
    assert_true(duty_share_off(&later, 4 * SECOND) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cheap_target_is_sampled_all_the_time),
        cmocka_unit_test(bursts_keep_the_loss_small_at_any_switch_rate),
        cmocka_unit_test(a_target_with_little_cpu_time_is_judged_by_that),
        cmocka_unit_test(the_schedule_follows_the_load_both_ways),
        cmocka_unit_test(brief_threads_get_bursts_only_where_timers_follow_threads),
        cmocka_unit_test(dear_bursts_come_less_often),
        cmocka_unit_test(a_periodic_program_mostly_gets_its_share_within_two_points),
        cmocka_unit_test(chosen_threads_weigh_as_much_as_all_would),
        cmocka_unit_test(each_thread_weighs_the_time_that_it_ran),
        cmocka_unit_test(bounds_rest_on_the_bursts_and_not_on_their_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
