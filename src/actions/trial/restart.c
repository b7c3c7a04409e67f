// The trial of a command or a server: each variant is profiled once, and those that change
// something are timed in rounds until their answer is known.
#include "actions/trial/job.h"
#include "actions/trial/reservation.h"
#include "actions/trial/runner.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

// The watcher must sample before it acts.
#define WATCHER_LEAD (3 * SECOND)
#define LOAD_OVERHEAD (250 * MILLISECOND)
#define LOAD_JITTER (50 * MILLISECOND)
#define LEAST_KERNEL_SHARE 0.2
#define LEAST_FAULT_CHANGE 0.2

enum {
    LEAST_CHANGE = 5,    // points of the share on huge pages
    FEWEST_SAMPLES = 50, // to tell that share
    MOST_WARM_UPS = 8,
    FEW_FAULTS = 1000,
    MOST_ROUNDS = 1000
};

// There is one for each variant of the result.
struct contender {
    const struct launch_variant *launch;
    struct run surveyed;
    run_list runs;
    bool is_decided;
};

struct trial {
    const struct trial_options *options;
    const struct listener *listener;
    struct trial_result *result;
    uint64_t start;
    struct runner runner;
    launch_variants found;
    VECTOR(struct contender) contenders;
    size_t rivals; // the timed ones, without as-is
};

static void trial_deinit(struct trial *trial)
{
    VECTOR_FOR_EACH(contender, &trial->contenders)
        VECTOR_FREE(&contender->runs);
    VECTOR_FREE(&trial->contenders);
    launch_variants_deinit(&trial->found);
    runner_deinit(&trial->runner);
}

static struct variant *enter(struct trial *trial, const struct launch_variant *launch)
{
    VECTOR_PUSH(&trial->contenders, (struct contender){.launch = launch});
    VECTOR_PUSH(&trial->result->variants,
                (struct variant){.name = xstrdup(launch->name), .not_timed = launch->obstacle});
    return &trial->result->variants.items[trial->result->variants.count - 1];
}

// All variants of a round get as many, since a load may change what the server holds.
static void plan_warm_ups(struct trial *trial, bool for_watcher)
{
    uint64_t load_time = max_u64(trial->contenders.items[0].surveyed.wall_time, 1);
    trial->runner.more_warm_ups =
        for_watcher ? (unsigned)((WATCHER_LEAD - 1) / load_time) + !trial->options->ready : 0;
}

// The run also warms the caches for the timed ones.
static struct error *profile(struct trial *trial, size_t index, struct advisor *advisor)
{
    struct contender *contender = &trial->contenders.items[index];
    notify(trial->listener, NOTICE_DETAIL, "profiling %s", contender->launch->name);
    plan_warm_ups(trial, contender->launch->is_promoted);
    TRY(runner_run(&trial->runner, contender->launch, advisor, &contender->surveyed));
    view_finish(advisor->view, &advisor->overview);
    const struct summary *summary = &advisor->overview.summary;
    if (summary->evidence.samples >= FEWEST_SAMPLES && !summary_share_is_open(summary))
        trial->result->variants.items[index].huge_percent = huge_share_percent(&summary->all);
    return NULL;
}

static uint64_t huge_faults(void)
{
    AUTO_SETTINGS struct settings settings = {0};
    thp_settings_read(&settings);
    return settings_number(&settings, "vmstat/thp_fault_alloc").value;
}

// Huge pages that are filled and soon freed cost the kernel's time, and escape the samples.
static bool uses_thp(const struct trial *trial, const struct advisor *advisor, bool had_huge_faults)
{
    const double *figures = trial->contenders.items[0].surveyed.figures;
    struct cell share = trial->result->variants.items[0].huge_percent;
    MAP_FOR_EACH(entry, &advisor->snapshots.processes) {
        const struct process_snapshots *process = entry->value.pointer;
        uint64_t huge = 0;
        VECTOR_FOR_EACH(range, &process->mappings)
            huge += mapping_has_flag(range->mapping, "ht") ? 0 : range->mapping->huge;
        if (100 * huge > LEAST_CHANGE * process->snapshot->resident)
            return true;
    }
    double kernel_share =
        figures[RUN_SYSTEM_TIME] / (figures[RUN_USER_TIME] + figures[RUN_SYSTEM_TIME] + 1);
    return share.real >= LEAST_CHANGE || (had_huge_faults && !trial->options->load &&
                                          (!share.known || kernel_share > LEAST_KERNEL_SHARE));
}

static const char *promotion_obstacle(const struct trial *trial)
{
    if (trial->contenders.items[0].surveyed.wall_time * (trial->options->load ? MOST_WARM_UPS : 1) <
        WATCHER_LEAD)
        return trial->options->load ? "the load is too brief" : "the run is too brief";
    // A process may always collapse its own memory, so this asks about another.
    AUTO_JOB struct job other = {0};
    AUTO_COLLAPSER struct collapser collapser = {.pidfd = -1, .pagemap = -1};
    AUTO_ERROR struct error *error =
        job_prepare_shell(&other, ":") ?: collapser_init(&collapser, other.keeper);
    return error ? "needs CAP_SYS_NICE and Linux 6.1" : NULL;
}

static struct error *find_variants(struct trial *trial)
{
    static char name[] = "as-is";
    static const struct launch_variant as_is = {.name = name};
    AUTO_ADVISOR struct advisor advisor;
    advisor_init(&advisor);
    enter(trial, &as_is);
    uint64_t faults = huge_faults();
    TRY(profile(trial, 0, &advisor));
    const double *figures = trial->contenders.items[0].surveyed.figures;
    if (trial->options->load && advisor.result.progress.elapsed > SECOND &&
        !advisor.result.progress.samples && figures[RUN_USER_TIME] + figures[RUN_SYSTEM_TIME] <= 0)
        return error_hint(error_new("the server did nothing while the load ran"),
                          "the load may reach another server: give both the same port or socket");
    launch_variants_find(&advisor.snapshots, trial->runner.own_program, trial->options->load,
                         &trial->found);
    if (trial->result->variants.items[0].huge_percent.real <= 100 - LEAST_CHANGE)
        VECTOR_PUSH(&trial->found, (struct launch_variant){xstrdup("promoted"), .is_promoted = true,
                                                           .obstacle = promotion_obstacle(trial)});
    if (uses_thp(trial, &advisor, huge_faults() > faults))
        VECTOR_PUSH(&trial->found, (struct launch_variant){xstrdup("thp-off"), .disables_thp = true,
                                                           .is_always_timed = true});
    return NULL;
}

static bool changes_nothing(const struct trial *trial, size_t index)
{
    const struct variant *variants = trial->result->variants.items;
    struct cell before = variants[0].huge_percent, after = variants[index].huge_percent;
    double usual = trial->contenders.items[0].surveyed.figures[RUN_FAULTS];
    double faults = trial->contenders.items[index].surveyed.figures[RUN_FAULTS];
    return before.known && after.known && fabs(after.real - before.real) < LEAST_CHANGE &&
           fabs(faults - usual) < fmax(LEAST_FAULT_CHANGE * usual, FEW_FAULTS);
}

static struct error *admit(struct trial *trial, const struct launch_variant *launch)
{
    struct variant *variant = enter(trial, launch);
    size_t index = trial->contenders.count - 1;
    trial->result->runtime_caution = trial->result->runtime_caution ?: launch->caution;
    variant->pool_bytes = launch->pool_pages * machine_pmd_size();
    variant->pool_total = pool_total_for(launch->pool_pages);
    variant->is_control = launch->is_control;
    if (launch->is_control && variant[-1].not_timed)
        variant->not_timed = variant[-1].not_timed;
    if (!variant->not_timed && !trial->options->reserve && pool_shortfall(launch->pool_pages)) {
        variant->not_timed = "needs --reserve";
        trial_suggest(trial->result, "--reserve",
                      "%s needs %s of hugetlb pages; to lend them, as root:", launch->name,
                      format_size(variant->pool_bytes).text);
    }
    if (variant->not_timed)
        return NULL;
    AUTO_ADVISOR struct advisor advisor;
    advisor_init(&advisor);
    TRY(profile(trial, index, &advisor));
    if (!launch->is_always_timed && changes_nothing(trial, index))
        variant->not_timed = "same page sizes";
    trial->rivals += !variant->not_timed;
    return NULL;
}

static struct error *survey(struct trial *trial)
{
    const struct trial_options *options = trial->options;
    TRY(find_variants(trial));
    uint64_t took = clock_now() - trial->start, count = 1 + options->variants.count;
    VECTOR_FOR_EACH(launch, &trial->found)
        count += !launch->obstacle;
    uint64_t least = took * count * ((options->runs ?: FEWEST_PAIRS) + 1);
    bool is_long = options->runs || least > options->session.capture.duration;
    notify(trial->listener, NOTICE_NOTE, "one run took %s, so %s %s", format_duration(took).text,
           options->runs ? "the trial may take"
           : is_long     ? "the fewest rounds may outlast --duration, and take"
                         : "the answer should come within",
           format_duration(is_long ? least : options->session.capture.duration).text);
    VECTOR_FOR_EACH(launch, &trial->found)
        TRY(admit(trial, launch));
    VECTOR_FOR_EACH(launch, &options->variants)
        TRY(admit(trial, launch));
    return NULL;
}

// A variant that is decided gives its time to the others. Returns how many remain, with as-is.
static size_t list_undecided(struct trial *trial, size_t *order)
{
    struct contender *all = trial->contenders.items;
    size_t count = 0;
    for (size_t i = 0; i < trial->contenders.count; i++) {
        if (trial->result->variants.items[i].not_timed || all[i].is_decided)
            continue;
        all[i].is_decided = i && !trial->options->runs &&
                            runs_are_decided(&all[0].runs, &all[i].runs, trial->rivals);
        if (!all[i].is_decided)
            order[count++] = i;
    }
    return count;
}

static struct error *run_rounds(struct trial *trial)
{
    AUTO_FREE size_t *order = xcalloc(trial->contenders.count, sizeof(*order));
    uint64_t runs = trial->options->runs, duration = trial->options->session.capture.duration;
    uint64_t longest_run = 0;
    for (uint64_t round = 0; round < (runs ?: MOST_ROUNDS); round++) {
        size_t count = list_undecided(trial, order);
        bool fits = clock_now() + count * longest_run < trial->start + duration;
        if (count < 2 || (!runs && !fits && round >= FEWEST_PAIRS))
            break;
        shuffle(order, count);
        bool has_watcher = false;
        for (size_t i = 0; i < count; i++)
            has_watcher |= trial->contenders.items[order[i]].launch->is_promoted;
        plan_warm_ups(trial, has_watcher);
        longest_run = 0;
        for (size_t i = 0; i < count; i++) {
            struct contender *contender = &trial->contenders.items[order[i]];
            uint64_t start = clock_now();
            struct run run;
            notify(trial->listener, NOTICE_PROGRESS, "%s, round %" PRIu64 ": %s (Ctrl-C ends)",
                   format_duration(start - trial->start).text, round + 1, contender->launch->name);
            TRY(runner_run(&trial->runner, contender->launch, NULL, &run));
            VECTOR_PUSH(&contender->runs, run);
            longest_run = max_u64(longest_run, clock_now() - start);
        }
    }
    return NULL;
}

// Benchmarks are told to run for whole seconds, and need a moment more to connect.
static bool load_seems_timed(const struct trial_result *result)
{
    struct cell speed = result->variants.items[0].speed;
    if (!result->is_of_server || result->measure != MEASURE_WALL_TIME || !speed.known)
        return false;
    VECTOR_FOR_EACH(variant, &result->variants)
        if (variant->speedup.verdict != SPEED_UNCLEAR &&
            fabs(variant->speedup.value - 1) * SECOND / speed.real > LOAD_JITTER)
            return false;
    uint64_t time = saturate_u64(SECOND / speed.real);
    return time >= SECOND && time % SECOND < LOAD_OVERHEAD;
}

static void withhold_speeds(struct trial_result *result)
{
    VECTOR_FOR_EACH(variant, &result->variants)
        variant->speedup = variant->cpu = (struct speedup){0};
    trial_caution(result, "The load seems to run for a fixed time, which no setting can change. "
                          "Give --rate REGEX, to read its throughput.");
}

static void conclude(struct trial *trial)
{
    struct trial_result *result = trial->result;
    double more_needed = 0;
    for (size_t i = 0; i < result->variants.count; i++) {
        const struct contender *contender = &trial->contenders.items[i];
        struct variant *variant = &result->variants.items[i];
        enum look look = contender->is_decided || result->was_interrupted ? LOOK_EARLY
                         : trial->options->runs                           ? LOOK_ONLY
                                                                          : LOOK_LAST;
        runs_conclude(&trial->contenders.items[0].runs, &contender->runs, look, trial->rivals,
                      variant);
        if (!variant->is_control)
            more_needed = fmax(more_needed, variant->speedup.more_needed);
        if (i && !variant->not_timed)
            variant->fix = launch_variant_line(contender->launch,
                                               trial->options->session.capture.target.command);
    }
    if (load_seems_timed(result)) {
        withhold_speeds(result);
        return;
    }
    const struct variant *best = trial_best(result);
    if (best && best->pool_total)
        result->pool_command = pool_command(best->pool_total);
    if (!best && !result->suggestions.count)
        trial_suggest_longer(result, more_needed, trial->options->runs);
}

struct error *trial_by_restart(const struct trial_options *options, struct trial_result *result,
                               int *command_errno)
{
    AUTO(trial_deinit)
    struct trial trial = {options, options->session.listener, result, .start = clock_now()};
    result->measure = options->rate ? MEASURE_RATE : MEASURE_WALL_TIME;
    result->is_of_server = options->load;
    notify(trial.listener, NOTICE_NOTE,
           "the %s will run many times; whatever it changes, it will change again",
           options->load ? "load" : "command");
    struct error *error = runner_init(&trial.runner, options) ?: survey(&trial) ?: run_rounds(&trial);
    notify_progress_end(trial.listener);
    *command_errno = trial.runner.command_errno;
    if (error && error->errnum == EINTR) {
        result->was_interrupted = true;
        error_destroy(error);
        error = trial.contenders.count && trial.contenders.items[0].runs.count > FEWEST_PAIRS
                    ? NULL
                    : error_new("interrupted before there was a result");
    }
    result->duration = clock_now() - trial.start;
    if (!error)
        conclude(&trial);
    return error;
}
