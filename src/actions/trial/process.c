// The trial of a running process: choose, switch in rounds, put back.
#include "actions/guardian.h"
#include "actions/trial/calls.h"
#include "pagesnoop/actions/trial.h"
#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/trial/choice.h"
#include "pagesnoop/trial/profile_limits.h"
#include "pagesnoop/trial/rounds.h"

#include <errno.h>
#include <math.h>

#define LONGEST_SURVEY (5 * SECOND)
#define SHORTEST_ROUND (100 * MILLISECOND)
#define USUAL_ROUND (250 * MILLISECOND)
#define LONGEST_OVERRUN (20 * SECOND) // beyond twice the duration
// What dense sampling was seen to cost in a virtual machine, and a target that switches often.
#define SURVEY_LOSS 0.06
#define SWITCHING_SURVEY_LOSS 0.5
#define SAMPLING_LOSS 0.015

struct trial {
    const struct trial_options *options;
    const struct listener *listener;
    struct advice *advice;
    struct trial_result *result;
    uint64_t start, survey_time;
    struct changer changer;
    struct switcher switcher;
    struct restoration restoration;
    struct guardian guardian;
    struct counters counters;
    struct round_profile profile;
    struct rounds rounds;
};

static void trial_deinit(struct trial *trial)
{
    guardian_dismiss(&trial->guardian);
    rounds_deinit(&trial->rounds);
    round_profile_deinit(&trial->profile);
    counters_deinit(&trial->counters);
    restoration_deinit(&trial->restoration);
    switcher_deinit(&trial->switcher);
    changer_deinit(&trial->changer);
}

static struct error *choose_measure(struct trial *trial)
{
    const struct trial_options *options = trial->options;
    pid_vector family = {0};
    changer_list_family(&trial->changer, &family);
    counters_init(&trial->counters, &family, !trial->changer.no_children);
    VECTOR_FREE(&family);
    trial->rounds.measure = options->progress                             ? MEASURE_COMMAND
                            : options->count                              ? MEASURE_CALLS
                            : counters_add_instructions(&trial->counters) ? MEASURE_INSTRUCTIONS
                                                                          : MEASURE_PROFILE;
    return options->count ? count_calls(&trial->counters, options->count) : NULL;
}

static bool samples_time(const struct trial *trial)
{
    return catalog_event(trial->advice->catalog, trial->advice->heat->event)->meaning ==
           MEANING_CPU_TIME;
}

static void show_progress(const struct trial *trial)
{
    round_pairs rates = {0};
    rounds_rates(&trial->rounds, trial->rounds.measure, &rates);
    struct speedup speedup = speedup_estimate(&rates, LOOK_EARLY, 1);
    VECTOR_FREE(&rates);
    AUTO_FREE char *so_far = xasprintf(", %.2f times as fast so far (%.2f to %.2f)", speedup.value,
                                       speedup.low, speedup.high);
    notify(trial->listener, NOTICE_PROGRESS, "%s of %s: %zu pairs of rounds%s (Ctrl-C ends)",
           format_duration(clock_now() - trial->start).text,
           format_duration(trial->options->session.capture.duration).text,
           trial->rounds.pairs.count,
           trial->rounds.pairs.count >= FEWEST_LIVE_PAIRS && speedup.known ? so_far : "");
}

// With the pairs that it must still take.
static uint64_t time_needed(const struct trial *trial)
{
    uint64_t owed = FEWEST_LIVE_PAIRS - min_u64(trial->rounds.pairs.count, FEWEST_LIVE_PAIRS);
    return clock_now() - trial->start + owed * rounds_pair_time(&trial->rounds);
}

static struct error *check_length(const struct trial *trial)
{
    uint64_t needed = time_needed(trial) + rounds_pair_time(&trial->rounds);
    if (!trial->options->has_duration ||
        needed < 2 * trial->options->session.capture.duration + LONGEST_OVERRUN)
        return NULL;
    AUTO_FREE char *option = xasprintf("--duration %.0fm", ceil((double)needed / SECOND / 60));
    AUTO_FREE char *line = trial_line(trial->result, option);
    return error_hint(error_new("the count is so slow to read or to move that the trial needs %s; "
                                "nothing was changed",
                                format_duration(needed).text),
                      "%s", line);
}

// Returns whether it did.
static bool warn_of_haste(const struct trial *trial)
{
    uint64_t duration = trial->options->session.capture.duration, needed = time_needed(trial);
    uint64_t gentle = 2 * FEWEST_LIVE_PAIRS * rounds_gentle_length(&trial->rounds);
    if (trial->options->has_duration && gentle > 2 * duration)
        notify(trial->listener, NOTICE_NOTE,
               "switching is slow, so a trial this short may slow the target by over a tenth, and "
               "needs about %s; without --duration it would take %s, and be gentle",
               format_duration(needed).text, format_duration(max_u64(gentle, 60 * SECOND)).text);
    else if (needed > duration + duration / 4 + 2 * SECOND)
        notify(trial->listener, NOTICE_NOTE, "the fewest rounds need about %s in all",
               format_duration(needed).text);
    else
        return false;
    return true;
}

// A trial that will give no figure should not go on disturbing the target.
static bool is_futile(const struct trial *trial)
{
    const struct rounds *rounds = &trial->rounds;
    if (rounds->measure != MEASURE_PROFILE || rounds->pairs.count < FEWEST_PAIRS)
        return false;
    struct round_samples base = rounds_samples(rounds, false);
    return !samples_time(trial) || profile_is_hopeless(&base);
}

static struct error *run_rounds(struct trial *trial)
{
    struct rounds *rounds = &trial->rounds;
    uint64_t duration = trial->options->session.capture.duration;
    notify(trial->listener, NOTICE_PROGRESS, "measuring the target as it is");
    TRY(choose_measure(trial));
    TRY(rounds_check(rounds));
    TRY(check_length(trial));
    TRY(rounds_begin(rounds, min_u64(duration / 10, 3 * SECOND)));
    if (rounds->measure == MEASURE_PROFILE && !samples_time(trial) && !rounds->spinners.count)
        return error_hint(error_new("there is no way to measure this target's progress"),
                          "give --progress, --count or --source timer");
    for (bool is_told = false; rounds->pairs.count < FEWEST_LIVE_PAIRS ||
                               time_needed(trial) + rounds_pair_time(rounds) < duration;) {
        is_told = is_told || warn_of_haste(trial);
        show_progress(trial);
        restoration_note_children(&trial->restoration);
        TRY(rounds_add_pair(rounds));
        if (is_futile(trial))
            break;
    }
    return NULL;
}

static char *lasting_fix(const struct advice *advice)
{
    VECTOR_FOR_EACH(range, &advice->ranges) {
        if (!range->collapsible)
            continue;
        AUTO_FIX struct fix fix;
        fix_init(&fix, &range->sampled->subject, range->reasons, range->trial_budget);
        return fix_line(&fix);
    }
    return NULL;
}

static void name_omissions(struct trial *trial)
{
    for (enum outcome reason = 0; reason < OUTCOME_COUNT; reason++) {
        struct omission omission = trial->switcher.omissions[reason];
        if (!omission.bytes)
            continue;
        AUTO_FREE char *share = share_of_time(trial->advice, omission.weight);
        trial_caution(trial->result, "%s (%s) was left out: %s.", format_size(omission.bytes).text,
                      share, outcome_infos[reason].meaning);
        trial->result->omitted_bytes += omission.bytes;
    }
}

static void add_cautions(struct trial *trial)
{
    struct trial_result *result = trial->result;
    const struct rounds *rounds = &trial->rounds;
    name_omissions(trial);
    if (rounds->spinners.count)
        trial_caution(result,
                      "Thread %d%s never sleeps and never touches the ranges, so it is taken to "
                      "spin and was left out.",
                      rounds->spinners.items[0],
                      rounds->spinners.count > 1 ? ", like some others," : "");
    if (rounds->spoiled > rounds->pairs.count / 4)
        trial_caution(result,
                      "%u pairs of rounds were left out, as the target rested, its count fell or "
                      "its pages did not stay as they were set.",
                      rounds->spoiled);
    if (result->against_start.known)
        trial_caution(
            result,
            "Switched back, it ran %.2f times as fast as at the start. That may be a "
            "trace of the switching, so the interval allows for it; a trial by restart has none.",
            result->against_start.real);
}

static double own_cost(struct trial *trial)
{
    double time = (double)trial->result->duration;
    bool switches_often = round_profile_share_off(&trial->profile) > 0;
    return ((double)trial->rounds.switching_time +
            (double)trial->survey_time * (switches_often ? SWITCHING_SURVEY_LOSS : SURVEY_LOSS)) /
               time +
           SAMPLING_LOSS + trial->rounds.call_share;
}

static void conclude(struct trial *trial)
{
    struct trial_result *result = trial->result;
    const struct rounds *rounds = &trial->rounds;
    struct round_samples huge = rounds_samples(rounds, true), base = rounds_samples(rounds, false);
    enum look look = result->was_interrupted ? LOOK_EARLY : LOOK_ONLY;
    uint64_t extra = 0;
    VECTOR_FOR_EACH(block, &trial->switcher.blocks) {
        result->range_bytes += block->was_changed ? machine_pmd_size() : 0;
        extra += block->extra;
    }
    struct variant variant = {
        .name = xstrdup("huge"),
        .huge_percent = cell_percent(huge.tried + huge.huge, huge.tried + huge.huge + huge.base),
        .extra_bytes = trial->options->split ? CELL_EMPTY : cell_number(extra),
        .fix = trial->options->split ? NULL : lasting_fix(trial->advice),
    };
    result->measure = rounds->measure;
    result->duration = clock_now() - trial->start;
    rounds_rates(rounds, rounds->measure, &variant.pairs);
    variant.speedup = speedup_estimate(&variant.pairs, look, 1);
    result->against_start = rounds_against_start(rounds);

    AUTO_FREE char *flaw = samples_time(trial)
                               ? profile_flaw(&base, &huge, round_profile_skew(&trial->profile))
                               : xstrdup("Instructions are no measure where a thread spins.");
    if (!flaw) {
        round_pairs rates = {0};
        rounds_rates(rounds, MEASURE_PROFILE, &rates);
        result->by_profile = speedup_estimate(&rates, look, 1);
        VECTOR_FREE(&rates);
    } else if (rounds->measure == MEASURE_PROFILE) {
        variant.speedup = (struct speedup){0};
        result->against_start = CELL_EMPTY;
        trial_caution(result, "%s Give --progress COMMAND or --count FUNCTION, to count its work.",
                      flaw);
    }
    if (result->against_start.known)
        variant.speedup = speedup_doubt(
            variant.speedup, pow(result->against_start.real, result->started_huge ? -1 : 1));
    result->own_cost = own_cost(trial);
    VECTOR_PUSH(&result->variants, variant);
    add_cautions(trial);
    trial_suggest_longer(result, variant.speedup.more_needed, 0);
}

static void put_back(struct trial *trial)
{
    struct trial_result *result = trial->result;
    struct switcher *switcher = &trial->switcher;
    if (trial->options->keep && result->variants.count && !result->was_interrupted &&
        result->variants.items[0].speedup.verdict == SPEED_FASTER) {
        switcher_set(switcher, true, -1);
        result->was_kept = switcher_holds(switcher);
        if (result->was_kept)
            return;
        trial_caution(result, "The ranges could not be made huge again, so they were not kept.");
    }
    notify(trial->listener, NOTICE_PROGRESS, "putting the pages back");
    result->aftermath = restoration_run(&trial->restoration);
}

static void tell_aftermath(const struct trial *trial, const char *lead)
{
    const struct aftermath *aftermath = &trial->result->aftermath;
    AUTO_FREE char *text = aftermath_describe(aftermath, trial->options->split);
    if (!aftermath->is_gone)
        notify(trial->listener, aftermath_is_clean(aftermath) ? NOTICE_NOTE : NOTICE_WARNING,
               "%s%s", lead, text);
}

static bool changed_anything(const struct trial *trial)
{
    VECTOR_FOR_EACH(block, &trial->switcher.blocks)
        if (block->was_changed || block->is_changed)
            return true;
    return false;
}

static void watch_children(void *trial)
{
    restoration_note_children(&((struct trial *)trial)->restoration);
}

static void rescue(void *context)
{
    struct trial *trial = context;
    map_deinit(&trial->changer.spares); // a fork does not inherit their mappings
    if (!changed_anything(trial))
        return;
    trial->result->aftermath = restoration_run(&trial->restoration);
    tell_aftermath(trial, "the trial was killed, and its guardian took over: ");
}

static void do_nothing(int signal)
{
    (void)signal;
}

// Signals stay blocked from before the first change until all is put back.
static struct error *measure(struct trial *trial)
{
    struct session_options sampling = trial->options->session;
    sampling.capture.duration = 0;
    sampling.repeats = true;
    struct session session;
    TRY(session_open(&session, &sampling));
    // Unlike SIG_IGN, a handler does not pass to the progress command.
    sighandler_t on_closed_pipe = signal(SIGPIPE, do_nothing);

    round_profile_init(&trial->profile, &trial->switcher, capture_start_time(session.capture));
    trial->rounds.cancel_fd = session.signal_fd;
    trial->rounds.ended_fd = capture_ended_fd(session.capture);
    struct error *error = session_stream(&session, &trial->profile.collector.sink);
    if (!error) {
        error = run_rounds(trial);
        error = error_first(capture_finish(session.capture, &session.result), error);
        trial->listener->sampled(&trial->profile.collector.catalog);
    }
    if (error && error->errnum == EINTR) {
        trial->result->was_interrupted = true;
        error_destroy(error);
        error = trial->rounds.pairs.count >= FEWEST_LIVE_PAIRS
                    ? NULL
                    : error_new("interrupted before there was a result");
    }
    if (!error)
        conclude(trial);
    put_back(trial);
    guardian_dismiss(&trial->guardian);
    if (error && changed_anything(trial))
        tell_aftermath(trial, "");
    notify_progress_end(trial->listener);
    trial->result->duration = clock_now() - trial->start;
    session_close(&session);
    (void)signal(SIGPIPE, on_closed_pipe);
    return error;
}

static struct error *survey(const struct trial_options *options, struct advisor *advisor,
                            const struct trial_result *result)
{
    struct session_options sampling = options->session;
    uint64_t duration = min_u64(max_u64(sampling.capture.duration / 20, SECOND), LONGEST_SURVEY);
    sampling.capture.duration = duration;
    sample_densely(&sampling.capture.sampling);
    TRY(advisor_survey(advisor, &sampling));
    if (advisor->interrupted)
        return error_new("interrupted: nothing was changed");
    advisor_conclude(advisor, &(struct advice_options){.budget = options->limits.budget,
                                                       .to_collapse = true,
                                                       .to_undo = true});
    if (advisor->result.progress.elapsed < duration * 9 / 10)
        return error_hint(error_new("the target exited before the trial began"),
                          "for a program that runs to an end: pagesnoop trial -- COMMAND");
    if (verdict_is_ranked(advisor->advice.verdict))
        return NULL;
    if (totals_show_sleep(&advisor->overview.summary.totals))
        return error_new("the target is idle, so there is nothing to try; nothing was changed");
    struct error *error =
        error_new("no ranges could be chosen (%s), so there is nothing to try; nothing was changed",
                  verdict_names[advisor->advice.verdict]);
    if (advisor->advice.verdict != VERDICT_TOO_FEW)
        return error;
    if (duration == LONGEST_SURVEY)
        return error_hint(error, "put the target under more load, or raise --freq");
    AUTO_FREE char *line = trial_line(result, "--duration 2m");
    return error_hint(error, "it samples for longer with: %s", line);
}

static struct error *choose_blocks(struct trial *trial)
{
    changer_allow(&trial->changer, trial->options->limits.max_extra, trial->advice->resident);
    if (trial->options->split)
        return choose_huge_blocks(trial->advice, &trial->switcher);
    AUTO(promotion_deinit) struct promotion plan = {.advice = trial->advice};
    promotion_plan_trial(&plan, &trial->changer);
    return choose_planned_blocks(&plan, &trial->switcher);
}

struct error *trial_of_process(const struct trial_options *options, struct advisor *advisor,
                               struct trial_result *result)
{
    const struct target *target = &options->session.capture.target;
    AUTO(trial_deinit)
    struct trial trial = {
        options,          options->session.listener,
        &advisor->advice, result,
        clock_now(),      .switcher = {&trial.changer, .starts_huge = options->split}};
    trial.rounds = (struct rounds){
        &trial.switcher,
        &trial.profile,
        &trial.counters,
        .command = options->progress,
        .deadline = options->has_duration ? trial.start + options->session.capture.duration : 0,
        .length =
            min_u64(max_u64(options->session.capture.duration / 80, SHORTEST_ROUND), USUAL_ROUND)};
    result->started_huge = options->split;
    TRY(changer_init_for(&trial.changer, target, false));
    TRY(changer_lock(&trial.changer));
    TRY(survey(options, advisor, result));
    trial.survey_time = advisor->result.progress.elapsed;
    if (!options->split && advisor->advice.verdict != VERDICT_PROMOTE)
        return NULL;
    TRY(choose_blocks(&trial));
    TRY(switcher_seal(&trial.switcher));
    restoration_init(&trial.restoration, &trial.switcher);
    TRY(guardian_start(&trial.guardian, (struct guardian_duties){watch_children, rescue, &trial}));
    return measure(&trial);
}
