#include "pagesnoop/trial/rounds.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/trial/choice.h"
#include "trial/progress.h"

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
#define LEAST_TRACE 0.02
#define IDLE_SHARE 0.005 // of one CPU

enum {
    UNTOUCHED_ROUNDS = 6,
    MOST_SPOILED_IN_A_ROW = 10,
    STEPS_A_ROUND = 2,
    COMMANDS_A_ROUND = 20, // when exactly the command read its count is not known
    TEST_READINGS = 4,
    TOLERATED_FALLS = 2,
};

struct reading {
    uint64_t time;
    double cpu_seconds, work;
};

void rounds_deinit(struct rounds *rounds)
{
    VECTOR_FREE(&rounds->untouched);
    VECTOR_FREE(&rounds->pairs);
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

static struct error *read_now(const struct rounds *rounds, struct reading *reading)
{
    struct counts counts = counters_read(rounds->counters);
    *reading = (struct reading){clock_now(), counts.cpu_seconds, counts.instructions};
    if (rounds->measure != MEASURE_COMMAND)
        return NULL;
    struct error *error = progress_read(rounds->command, rounds->cancel_fd, &reading->work);
    if (error) // the target's end is the likelier cause
        return error_first(pause_for(rounds, error->errnum == EINTR ? 0 : 200 * MILLISECOND),
                           error);
    reading->cpu_seconds = (reading->cpu_seconds + counters_read(rounds->counters).cpu_seconds) / 2;
    return NULL;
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
                       : error_hint(error_new("the progress command's count does not grow: it "
                                              "stood at %.15g for %s",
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

static struct error *test_command(struct rounds *rounds)
{
    struct reading reading;
    uint64_t quickest = UINT64_MAX, step = 0;
    TRY(read_now(rounds, &reading));
    for (int i = 0; i < TEST_READINGS; i++) {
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
    rounds->length =
        max_u64(rounds->length, max_u64(COMMANDS_A_ROUND * quickest, STEPS_A_ROUND * step));
    return NULL;
}

// A round in which the target rested, or the count fell, has no CPU time.
static struct error *run_round(struct rounds *rounds, struct round *round)
{
    struct reading from, to;
    TRY(pause_for(rounds, SETTLING_TIME));
    TRY(read_fresh(rounds, &from));
    round->samples = round_profile_begin(rounds->profile);
    TRY(pause_for(rounds, rounds->length - rounds->step / 2));
    TRY(read_fresh(rounds, &to));
    round_profile_end(rounds->profile);
    if (rounds->measure == MEASURE_COMMAND) {
        TRY(check_growth(rounds, &from, &to));
        if (to.work == from.work)
            TRY(await_growth(rounds, &to));
    }
    round->work = to.work - from.work;
    round->cpu_seconds =
        was_idle(&from, &to) || round->work < 0 ? 0 : to.cpu_seconds - from.cpu_seconds;
    return NULL;
}

struct error *rounds_begin(struct rounds *rounds)
{
    TRY(pause_for(rounds, ATTACHING_TIME));
    if (rounds->measure == MEASURE_COMMAND)
        TRY(test_command(rounds));
    for (uint64_t i = 0, end = clock_now() + 3 * SECOND; i < UNTOUCHED_ROUNDS && clock_now() < end;
         i++) {
        struct round round;
        TRY(run_round(rounds, &round));
        if (round.cpu_seconds > 0)
            VECTOR_PUSH(&rounds->untouched, round);
    }
    if (!rounds->untouched.count)
        return idle_error();
    // A guest can open a counter that never counts.
    if (rounds->measure == MEASURE_INSTRUCTIONS && rounds->untouched.items[0].work <= 0)
        rounds->measure = MEASURE_PROFILE;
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
    uint64_t start = clock_now();
    switcher_set(rounds->switcher, huge, rounds->cancel_fd);
    // Measuring should take no less of the time than switching.
    if (!rounds->pairs.count)
        rounds->length = max_u64(rounds->length, (clock_now() - start) / 2);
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
    return round_profile_get(rounds->profile, round->samples, &samples)
               ? samples.rest / SECOND / round->cpu_seconds
               : 0;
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

// Drift does not cancel here, so the start must differ from every later stretch of its length.
struct cell rounds_against_start(const struct rounds *rounds)
{
    size_t count = rounds->untouched.count, stretches = 0;
    double start = 0, least = INFINITY, most = 0, sum = 0;
    VECTOR_FOR_EACH(round, &rounds->untouched)
        start += rate_of(rounds, rounds->measure, round);
    for (; start > 0 && stretches + count <= rounds->pairs.count; stretches++) {
        double ratio = 0;
        for (size_t i = 0; i < count; i++)
            ratio += switched_back_rate(rounds, stretches + i) / start;
        least = fmin(least, ratio);
        most = fmax(most, ratio);
        sum += ratio;
    }
    bool differs = stretches >= count && (least > 1 + LEAST_TRACE || most < 1 - LEAST_TRACE);
    return differs ? cell_real(sum / (double)stretches) : CELL_EMPTY;
}
