#include "pagesnoop/trial/rounds.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/trial/choice.h"
#include "trial/progress.h"
#include "trial/spinners.h"

#include <errno.h>
#include <math.h>
#include <poll.h>

// Caches refill after a switch, and a service works off what queued up meanwhile.
#define SETTLING_TIME (30 * MILLISECOND)
#define PRESSURE_INTERVAL (20 * MILLISECOND)
#define POLLING_PAUSE (5 * MILLISECOND)
#define LONGEST_STANDSTILL (10 * SECOND)
#define SPOILED_PAUSE (500 * MILLISECOND)
#define ATTACHING_TIME (300 * MILLISECOND) // in which sampling costs more than later
#define BURST_ROUND SECOND                 // holds a few bursts
#define MOST_SHARE_OFF 0.1                 // of the time, for sampling to count as continuous
#define MOST_CALL_SHARE 0.05
#define LEAST_CALL_SECONDS 0.1 // of CPU time, to judge that share by
#define LEAST_TRACE 0.02
#define IDLE_SHARE 0.005 // of one CPU

enum {
    MOST_TRIES = 3,
    BLUR_PART = 10, // of a round
    UNTOUCHED_ROUNDS = 6,
    MOST_SPOILED_IN_A_ROW = 10,
    STEPS_A_ROUND = 2,
    // When exactly the command read its count is not known.
    COMMANDS_A_ROUND = 20,
    FEWEST_COMMANDS_A_ROUND = 5,
    // Threads may wait while we switch. Three pairs in four switch there and back, so a round of
    // this many times that keeps it to a twentieth of the time.
    SWITCHES_A_ROUND = 7,
    TEST_READINGS = 4,
    TOLERATED_FALLS = 2,
};

struct reading {
    uint64_t time;
    double cpu_seconds, user_seconds, work;
};

void rounds_deinit(struct rounds *rounds)
{
    VECTOR_FREE(&rounds->untouched);
    VECTOR_FREE(&rounds->pairs);
    VECTOR_FREE(&rounds->spinners);
}

static struct error *pause_for(const struct rounds *rounds, uint64_t time)
{
    struct pollfd watched[] = {{.fd = rounds->cancel_fd, .events = POLLIN},
                               {.fd = rounds->ended_fd, .events = POLLIN}};
    for (uint64_t end = clock_now() + time;; time = end - min_u64(end, clock_now())) {
        if (allowance_is_pressed(&rounds->switcher->changer->allowance))
            return error_hint(error_new("memory became short, so the trial backed out"),
                              "try again when the target and the machine have more room");
        struct timespec pause = {.tv_nsec = (long)min_u64(time, PRESSURE_INTERVAL)};
        if (ppoll(watched, ARRAY_SIZE(watched), &pause, NULL) > 0 || time <= PRESSURE_INTERVAL)
            break;
    }
    if (watched[0].revents)
        return error_errno(EINTR, "the trial was cut short");
    if (watched[1].revents || rounds->switcher->target_is_gone)
        return error_hint(
            error_new("the target exited, or began another program, during the trial"),
            "for a program that runs to an end: pagesnoop trial -- COMMAND");
    return NULL;
}

static bool is_counted(const struct rounds *rounds)
{
    return rounds->measure == MEASURE_COMMAND || rounds->measure == MEASURE_CALLS;
}

static struct error *check_call_share(struct rounds *rounds, struct counts counts)
{
    double calls = counts.work - rounds->first.work;
    rounds->call_share = calls * rounds->counters->call_seconds /
                         fmax(counts.cpu_seconds - rounds->first.cpu_seconds, LEAST_CALL_SECONDS);
    if (rounds->call_share <= MOST_CALL_SHARE)
        return NULL;
    counters_drop_events(rounds->counters);
    return error_hint(
        error_new("the function is called so often that counting costs the target over 5%%"),
        "--count one with under %s calls for each second of CPU time, or give --progress",
        format_count(saturate_u64(MOST_CALL_SHARE / rounds->counters->call_seconds)).text);
}

static struct error *read_counters(struct rounds *rounds, struct reading *reading)
{
    struct counts counts = counters_read(rounds->counters);
    struct error *error = check_call_share(rounds, counts);
    spinners_subtract(&rounds->spinners, &counts);
    *reading = (struct reading){clock_now(), counts.cpu_seconds, counts.user_seconds, counts.work};
    return error;
}

static struct error *read_once(struct rounds *rounds, struct reading *reading)
{
    struct reading after;
    TRY(read_counters(rounds, reading));
    if (rounds->measure != MEASURE_COMMAND)
        return NULL;
    struct error *error = progress_read(rounds->command, rounds->cancel_fd, &reading->work);
    if (error) // the target's end is the likelier cause
        return error_first(pause_for(rounds, error->errnum == EINTR ? 0 : 200 * MILLISECOND),
                           error);
    TRY(read_counters(rounds, &after));
    reading->cpu_seconds = (reading->cpu_seconds + after.cpu_seconds) / 2;
    return NULL;
}

// Nobody knows when within its run the command took its count, so one that was held up is repeated.
static struct error *read_now(struct rounds *rounds, struct reading *reading)
{
    uint64_t usual = 2 * rounds->reading_time + rounds->length / BLUR_PART;
    for (int tries = 1;; tries++) {
        TRY(read_once(rounds, reading));
        if (!rounds->reading_time || tries == MOST_TRIES || clock_now() - reading->time < usual)
            return NULL;
    }
}

static struct error *idle_error(void)
{
    return error_hint(error_new("the target is idle, so there is no speed to measure"),
                      "keep it under a steady load throughout the trial");
}

static bool was_idle(const struct reading *from, const struct reading *to)
{
    return (to->cpu_seconds - from->cpu_seconds) * SECOND <
           IDLE_SHARE * (double)(to->time - from->time);
}

// A file that is read while it is written can give one wrong count. That spoils only its round.
static struct error *check_growth(struct rounds *rounds, const struct reading *from,
                                  const struct reading *to)
{
    if (to->work >= from->work || ++rounds->falls <= TOLERATED_FALLS + rounds->pairs.count / 10)
        return NULL;
    return error_hint(
        error_new("the progress command's count fell from %.15g to %.15g", from->work, to->work),
        "it must print a total that only grows, not a rate");
}

// Reads until the count is another than in `reading`.
static struct error *await_growth(struct rounds *rounds, struct reading *reading)
{
    struct reading first = *reading;
    while (reading->work == first.work) {
        if (reading->time > first.time + LONGEST_STANDSTILL)
            return was_idle(&first, reading)
                       ? idle_error()
                       : error_hint(error_new("%s does not grow: it stood at %.15g for %s",
                                              rounds->command ? "the progress command's count"
                                                              : "the count of calls",
                                              first.work, format_duration(LONGEST_STANDSTILL).text),
                                    "it must count work that the target is doing now");
        TRY(pause_for(rounds, POLLING_PAUSE));
        TRY(read_now(rounds, reading));
    }
    return check_growth(rounds, &first, reading);
}

// A count that moves in steps is right only at the moment that it moves.
static struct error *read_fresh(struct rounds *rounds, struct reading *reading)
{
    TRY(read_now(rounds, reading));
    return rounds->step ? await_growth(rounds, reading) : NULL;
}

static struct error *test_count(struct rounds *rounds)
{
    struct reading reading;
    uint64_t quickest = UINT64_MAX, step = 0;
    TRY(read_now(rounds, &reading));
    for (int i = 0; i < TEST_READINGS && (!i || quickest < SECOND / 2); i++) {
        struct reading last = reading;
        TRY(read_now(rounds, &reading));
        TRY(check_growth(rounds, &last, &reading));
        quickest = min_u64(quickest, clock_now() - reading.time);
        if (reading.work != last.work)
            continue;
        TRY(await_growth(rounds, &reading));
        step = max_u64(step, reading.time - last.time);
    }
    rounds->step = step;
    rounds->reading_time = quickest;
    rounds->length =
        max_u64(rounds->length, max_u64(FEWEST_COMMANDS_A_ROUND * quickest, STEPS_A_ROUND * step));
    return NULL;
}

static bool is_in_bursts(const struct rounds *rounds)
{
    return round_profile_share_off(rounds->profile) > MOST_SHARE_OFF;
}

// What a round takes beside its length, on average.
static uint64_t round_overhead(const struct rounds *rounds)
{
    return SETTLING_TIME + 2 * rounds->reading_time + rounds->step / 2 +
           (rounds->switch_cost[false] + rounds->switch_cost[true]) * 3 / 8;
}

uint64_t rounds_gentle_length(const struct rounds *rounds)
{
    return SWITCHES_A_ROUND * (rounds->switch_cost[false] + rounds->switch_cost[true]);
}

static uint64_t round_length(const struct rounds *rounds)
{
    uint64_t wanted =
        max_u64(COMMANDS_A_ROUND * rounds->reading_time, rounds_gentle_length(rounds));
    if (rounds->measure == MEASURE_PROFILE && is_in_bursts(rounds))
        wanted = max_u64(wanted, BURST_ROUND);
    if (rounds->deadline && rounds->pairs.count < FEWEST_LIVE_PAIRS) {
        uint64_t room = (rounds->deadline - min_u64(rounds->deadline, clock_now())) /
                        (2 * (FEWEST_LIVE_PAIRS - rounds->pairs.count));
        wanted = min_u64(wanted, room - min_u64(room, round_overhead(rounds)));
    }
    return max_u64(wanted, rounds->length);
}

uint64_t rounds_pair_time(const struct rounds *rounds)
{
    return 2 * (round_length(rounds) + round_overhead(rounds));
}

// A round in which the target rested, or the count fell, has no CPU time.
static struct error *run_round(struct rounds *rounds, struct round *round)
{
    struct reading from, to;
    round->length = round_length(rounds);
    TRY(pause_for(rounds, SETTLING_TIME));
    TRY(read_fresh(rounds, &from));
    round->samples = round_profile_begin(rounds->profile);
    TRY(pause_for(rounds, round->length - rounds->step / 2));
    TRY(read_fresh(rounds, &to));
    round_profile_end(rounds->profile);
    if (is_counted(rounds)) {
        TRY(check_growth(rounds, &from, &to));
        if (to.work == from.work)
            TRY(await_growth(rounds, &to));
    }
    round->user_seconds = to.user_seconds - from.user_seconds;
    round->work = to.work - from.work;
    round->cpu_seconds =
        was_idle(&from, &to) || round->work < 0 ? 0 : to.cpu_seconds - from.cpu_seconds;
    return NULL;
}

// A spinner's instructions cannot be told from those of the thread that started it.
static void look_for_spinners(struct rounds *rounds)
{
    if (!spinners_update(rounds->profile, &rounds->spinners))
        return;
    rounds->untouched.count = rounds->pairs.count = 0;
    if (rounds->measure == MEASURE_INSTRUCTIONS) {
        rounds->measure = MEASURE_PROFILE;
        counters_drop_events(rounds->counters);
    }
}

struct error *rounds_check(struct rounds *rounds)
{
    rounds->first = counters_read(rounds->counters);
    // Breakpoints that cost too much must go soon.
    for (uint64_t end = clock_now() + ATTACHING_TIME; clock_now() < end;) {
        TRY(pause_for(rounds, PRESSURE_INTERVAL));
        TRY(rounds->measure == MEASURE_CALLS ? read_counters(rounds, &(struct reading){0}) : NULL);
    }
    return is_counted(rounds) ? test_count(rounds) : NULL;
}

struct error *rounds_begin(struct rounds *rounds, uint64_t time)
{
    uint64_t end = clock_now() + time;
    for (int i = 0; i < UNTOUCHED_ROUNDS && (!rounds->untouched.count || clock_now() < end); i++) {
        struct round round;
        look_for_spinners(rounds);
        TRY(run_round(rounds, &round));
        if (round.cpu_seconds > 0)
            VECTOR_PUSH(&rounds->untouched, round);
    }
    if (!rounds->untouched.count)
        return idle_error();
    // A guest can open a counter that never counts.
    if (rounds->measure == MEASURE_INSTRUCTIONS && rounds->untouched.items[0].work <= 0) {
        rounds->measure = MEASURE_PROFILE;
        counters_drop_events(rounds->counters);
    }
    return NULL;
}

static struct error *stuck_error(const struct switcher *switcher, bool huge)
{
    if (!switcher->active)
        return nothing_to_switch(switcher);
    if (switcher->obstacle)
        return error_new("the ranges could not be kept on %s pages: %s", huge ? "huge" : "base",
                         outcome_infos[switcher->obstacle].meaning);
    return huge ? error_hint(error_new("the ranges could not be kept on huge pages"),
                             "free memory may be short or fragmented, or the target forks, frees "
                             "or splits them")
                : error_hint(error_new("the ranges could not be kept on base pages"),
                             "the target may have forked or locked them, or khugepaged collapses "
                             "them again");
}

// `flaw` says why the round cannot be used.
static struct error *switch_and_run(struct rounds *rounds, bool huge, struct round *round,
                                    struct error **flaw)
{
    uint64_t start = clock_now(), cpu_start = clock_cpu_time();
    bool is_a_switch = huge != rounds->switcher->is_huge;
    switcher_set(rounds->switcher, huge, rounds->cancel_fd);
    if (is_a_switch)
        rounds->switch_cost[huge] = clock_cpu_time() - cpu_start;
    rounds->switching_time += clock_now() - start;
    bool holds = switcher_holds(rounds->switcher);
    TRY(holds ? run_round(rounds, round) : pause_for(rounds, SPOILED_PAUSE));
    if (!holds || !switcher_holds(rounds->switcher))
        *flaw = stuck_error(rounds->switcher, huge);
    else if (round->cpu_seconds <= 0)
        *flaw = idle_error();
    return pause_for(rounds, 0);
}

struct error *rounds_add_pair(struct rounds *rounds)
{
    struct paired_rounds pair = {0};
    AUTO_ERROR struct error *flaw = NULL;
    size_t order[] = {false, true};
    look_for_spinners(rounds);
    shuffle(order, ARRAY_SIZE(order));
    for (size_t i = 0; i < ARRAY_SIZE(order) && !flaw; i++)
        TRY(switch_and_run(rounds, order[i], order[i] ? &pair.huge : &pair.base, &flaw));
    if (flaw) {
        rounds->spoiled++;
        bool is_hopeless =
            ++rounds->spoiled_in_a_row == MOST_SPOILED_IN_A_ROW || !rounds->switcher->active;
        return is_hopeless ? TAKE(flaw) : NULL;
    }
    rounds->spoiled_in_a_row = 0;
    VECTOR_PUSH(&rounds->pairs, pair);
    return NULL;
}

// By the profile, the time that goes to everything but the blocks is a fixed cost of each unit of
// work, and so stands for the work. 0 if there is no rate yet.
static double rate_of(const struct rounds *rounds, enum measure measure, const struct round *round)
{
    if (measure != MEASURE_PROFILE)
        return round->work / round->cpu_seconds;
    struct round_samples samples;
    if (!round_profile_get(rounds->profile, round->samples, &samples) || samples.rest <= 0)
        return 0;
    if (samples.share_off <= MOST_SHARE_OFF)
        return samples.rest / SECOND / round->cpu_seconds;
    // Bursts slow the target while they last, so only their shares hold. Such a target spends much
    // of its time in the kernel, which is a fixed cost too.
    double elsewhere = samples.rest / (samples.rest + samples.tried + samples.unplaced);
    return 1 - (1 - elsewhere) * fmin(round->user_seconds / round->cpu_seconds, 1);
}

void rounds_rates(const struct rounds *rounds, enum measure measure, round_pairs *rates)
{
    VECTOR_FOR_EACH(pair, &rounds->pairs) {
        struct round_pair rate = {rate_of(rounds, measure, &pair->base),
                                  rate_of(rounds, measure, &pair->huge)};
        if (rate.base > 0 && rate.changed > 0)
            VECTOR_PUSH(rates, rate);
    }
}

struct round_samples rounds_samples(const struct rounds *rounds, bool huge)
{
    struct round_samples sum = {0}, samples;
    VECTOR_FOR_EACH(pair, &rounds->pairs) {
        round_profile_get(rounds->profile, (huge ? pair->huge : pair->base).samples, &samples);
        sum.tried += samples.tried;
        sum.rest += samples.rest;
        sum.unplaced += samples.unplaced;
        sum.huge += samples.huge;
        sum.base += samples.base;
        sum.share_off = samples.share_off;
    }
    return sum;
}

static double switched_back_rate(const struct rounds *rounds, size_t pair)
{
    const struct paired_rounds *both = &rounds->pairs.items[pair];
    return rate_of(rounds, rounds->measure,
                   rounds->switcher->starts_huge ? &both->huge : &both->base);
}

// Drift does not cancel here, so the start must differ from every later stretch of its length, and
// each of its rounds from their mean.
struct cell rounds_against_start(const struct rounds *rounds)
{
    double start = 0, slowest = INFINITY, fastest = 0, least = INFINITY, most = 0, sum = 0;
    uint64_t time = 0;
    VECTOR_FOR_EACH(round, &rounds->untouched) {
        double rate = rate_of(rounds, rounds->measure, round);
        start += rate / (double)rounds->untouched.count;
        slowest = fmin(slowest, rate);
        fastest = fmax(fastest, rate);
        time += round->length;
    }
    if (rounds->untouched.count < FEWEST_PAIRS || slowest <= 0 || !rounds->pairs.count)
        return CELL_EMPTY;
    size_t count = max_u64(time / rounds->pairs.items[rounds->pairs.count - 1].base.length, 1);
    size_t stretches = 0;
    for (; stretches + count <= rounds->pairs.count; stretches++) {
        double rate = 0;
        for (size_t i = 0; i < count; i++)
            rate += switched_back_rate(rounds, stretches + i) / (double)count;
        least = fmin(least, rate / start);
        most = fmax(most, rate / start);
        sum += rate;
    }
    double later = sum / (double)max_u64(stretches, 1);
    bool differs =
        stretches >= FEWEST_LIVE_PAIRS && ((least > 1 + LEAST_TRACE && later > fastest) ||
                                           (most < 1 - LEAST_TRACE && later < slowest));
    return differs ? cell_real(later / start) : CELL_EMPTY;
}
