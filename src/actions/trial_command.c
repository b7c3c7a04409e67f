// The trial of a command: each variant is profiled once, and those that change something are timed.
#include "pagesnoop/actions/trial.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/capture/launch.h"
#include "pagesnoop/trial/variants.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SHOWN_OUTPUT = 4096, // bytes, from its end
    LEAST_CHANGE = 5,    // points of the share on huge pages
    FEWEST_SAMPLES = 50, // to tell that share
};

typedef VECTOR(uint64_t) number_list;

struct runs {
    number_list times, peaks;
};

struct trial {
    const struct trial_options *options;
    const struct listener *listener;
    struct trial_result *result;
    launch_variants launches; // one for each variant
    struct runs *runs;        // likewise
    int input, output;
    off_t input_start;
};

static void trial_deinit(struct trial *trial)
{
    for (size_t i = 0; trial->runs && i < trial->launches.count; i++) {
        VECTOR_FREE(&trial->runs[i].times);
        VECTOR_FREE(&trial->runs[i].peaks);
    }
    free(trial->runs);
    launch_variants_deinit(&trial->launches);
    close_fd(&trial->input);
    close_fd(&trial->output);
}

// Every run must read the same, which only a file can give.
static struct error *open_streams(struct trial *trial)
{
    struct stat input = {0};
    fstat(STDIN_FILENO, &input);
    if (S_ISFIFO(input.st_mode))
        notify(trial->listener, NOTICE_NOTE,
               "the command reads nothing, since a pipe cannot be read twice; redirect a file to "
               "give it input");
    trial->input = S_ISREG(input.st_mode) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                          : open("/dev/null", O_RDONLY | O_CLOEXEC);
    trial->input_start = lseek(trial->input, 0, SEEK_CUR);
    trial->output = file_open_temporary(O_APPEND);
    return trial->input < 0 || trial->output < 0
               ? error_errno(errno, "cannot make a file for the command's output")
               : NULL;
}

static struct target prepare_run(const struct trial *trial, const struct launch_variant *way)
{
    lseek(trial->input, trial->input_start, SEEK_SET);
    if (ftruncate(trial->output, 0))
        notify(trial->listener, NOTICE_DETAIL, "the output of earlier runs could not be dropped");
    return (struct target){.command = trial->options->session.capture.target.command,
                           .command_input_fd = trial->input,
                           .command_output_fd = trial->output,
                           .command_environment = way->environment,
                           .command_disables_thp = way->disables_thp};
}

static struct error *check_status(const struct trial *trial, const struct launch_variant *way,
                                  int status)
{
    if (!status)
        return NULL;
    char tail[SHOWN_OUTPUT + 1] = "";
    off_t size = lseek(trial->output, 0, SEEK_END);
    ssize_t length =
        pread(trial->output, tail, SHOWN_OUTPUT, size > SHOWN_OUTPUT ? size - SHOWN_OUTPUT : 0);
    struct error *error =
        WIFEXITED(status)
            ? error_new("a run (%s) failed with status %d", way->name, WEXITSTATUS(status))
            : error_new("a run (%s) was ended by signal %d", way->name, WTERMSIG(status));
    if (length <= 0)
        return error_hint(error, "it printed nothing");
    return error_hint(error, "%s:\n%.*s",
                      size > SHOWN_OUTPUT ? "the end of its output" : "its output",
                      (int)length - (tail[length - 1] == '\n'), tail);
}

// Adds the variant to the result. The run also warms the caches for the timed ones.
static struct error *profile_run(struct trial *trial, const struct launch_variant *way,
                                 struct advisor *advisor)
{
    struct session_options sampling = trial->options->session;
    sampling.capture.target = prepare_run(trial, way);
    sampling.capture.duration = 0;
    sampling.repeats = trial->result->variants.count;
    sample_densely(&sampling.capture.sampling);
    TRY(advisor_sample(advisor, &sampling));
    if (advisor->interrupted)
        return error_new("interrupted before there was a result");
    view_finish(advisor->view, &advisor->overview);
    const struct summary *summary = &advisor->overview.summary;
    bool is_told = summary->evidence.samples >= FEWEST_SAMPLES && !summary_share_is_open(summary);
    VECTOR_PUSH(
        &trial->result->variants,
        (struct variant){.name = way->name,
                         .huge_percent = is_told ? huge_share_percent(&summary->all) : CELL_EMPTY});
    return check_status(trial, way, advisor->result.command_status);
}

static struct error *survey(struct trial *trial, struct advisor *first)
{
    struct trial_result *result = trial->result;
    TRY(profile_run(trial, &(struct launch_variant){.name = "as-is"}, first));
    struct cell as_is = result->variants.items[0].huge_percent;
    launch_variants_find(&first->snapshots, as_is.real >= LEAST_CHANGE, &trial->launches);
    trial->runs = xcalloc(trial->launches.count, sizeof(*trial->runs));
    uint64_t most = trial->launches.count * (trial->options->runs + 1) - 1;
    notify(trial->listener, NOTICE_NOTE,
           "one run took %s; up to %" PRIu64 " more follow, in about %s",
           format_duration(first->result.progress.elapsed).text, most,
           format_duration(most * first->result.progress.elapsed).text);

    for (size_t i = 1; i < trial->launches.count; i++) {
        AUTO_ADVISOR struct advisor advisor;
        advisor_init(&advisor);
        TRY(profile_run(trial, &trial->launches.items[i], &advisor));
        struct variant *variant = &result->variants.items[i];
        bool is_told = as_is.known && variant->huge_percent.known;
        variant->changes_nothing =
            is_told && fabs(variant->huge_percent.real - as_is.real) < LEAST_CHANGE;
        if (!is_told)
            trial_caution(
                result,
                "Whether %s changed the page sizes is not known: too few of the samples tell.",
                variant->name);
    }
    return NULL;
}

// A signal is passed on to the command, and is then an error with the errnum EINTR.
static struct error *time_run(struct trial *trial, size_t variant)
{
    const struct launch_variant *way = &trial->launches.items[variant];
    struct target target = prepare_run(trial, way);
    AUTO(launch_deinit) struct launch launch = {0};
    TRY(launch_prepare(&launch, &target));
    sigset_t awaited = ending_signals(), previous;
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, &previous);

    int command_errno = 0, received = SIGCHLD;
    uint64_t start = clock_now();
    struct error *error = launch_run(&launch, target.command[0], &command_errno);
    while (!error && (received == SIGCHLD || received < 0) && !launch_poll(&launch))
        received = sigwaitinfo(&awaited, NULL);
    uint64_t time = clock_now() - start;
    // Ctrl-C reaches the command too, which may end first.
    for (int next; (next = sigtimedwait(&awaited, NULL, &(struct timespec){0})) > 0;)
        received = next == SIGCHLD ? received : next;
    sigprocmask(SIG_SETMASK, &previous, NULL);
    if (!error && received != SIGCHLD && received > 0) {
        if (!launch.exited)
            kill(launch.pid, received);
        error = error_errno(EINTR, "the trial was cut short");
    }
    TRY(error ?: check_status(trial, way, launch.status));
    VECTOR_PUSH(&trial->runs[variant].times, time);
    VECTOR_PUSH(&trial->runs[variant].peaks, (uint64_t)launch.usage.ru_maxrss * KIB);
    return NULL;
}

static struct error *run_rounds(struct trial *trial)
{
    AUTO_FREE size_t *order = xcalloc(trial->launches.count, sizeof(*order));
    size_t count = 0;
    for (size_t i = 0; i < trial->launches.count; i++)
        if (!trial->result->variants.items[i].changes_nothing)
            order[count++] = i;
    for (uint64_t round = 0; round < trial->options->runs && count > 1; round++) {
        shuffle(order, count);
        for (size_t i = 0; i < count; i++) {
            notify(trial->listener, NOTICE_PROGRESS,
                   "round %" PRIu64 " of %" PRIu64 ": %s (Ctrl-C ends)", round + 1,
                   trial->options->runs, trial->launches.items[order[i]].name);
            TRY(time_run(trial, order[i]));
        }
    }
    return NULL;
}

DEFINE_ORDER(ascending, uint64_t, COMPARE(*a, *b))

static struct cell median(number_list *numbers)
{
    VECTOR_SORT(numbers, ascending);
    return numbers->count ? cell_number(numbers->items[numbers->count / 2]) : CELL_EMPTY;
}

static void conclude(struct trial *trial)
{
    struct trial_result *result = trial->result;
    const struct runs *as_is = &trial->runs[0];
    for (size_t i = 0; i < result->variants.count; i++) {
        struct variant *variant = &result->variants.items[i];
        for (size_t round = 0; round < min_u64(as_is->times.count, trial->runs[i].times.count);
             round++)
            VECTOR_PUSH(&variant->pairs,
                        (struct round_pair){1 / (double)as_is->times.items[round],
                                            1 / (double)trial->runs[i].times.items[round]});
        variant->speedup = i ? speedup_estimate(&variant->pairs, result->was_interrupted)
                             : (struct speedup){true, 1, 1, 1, SPEED_SAME, 0};
        if (i && !variant->changes_nothing)
            variant->fix = launch_variant_line(&trial->launches.items[i],
                                               trial->options->session.capture.target.command);
    }
    for (size_t i = 0; i < result->variants.count; i++) {
        struct variant *variant = &result->variants.items[i];
        variant->wall_time = median(&trial->runs[i].times);
        variant->peak_bytes = median(&trial->runs[i].peaks);
        uint64_t usual = result->variants.items[0].peak_bytes.number;
        if (variant->peak_bytes.known)
            variant->extra_bytes = cell_number(variant->peak_bytes.number -
                                               min_u64(variant->peak_bytes.number, usual));
    }
}

struct error *trial_of_command(const struct trial_options *options, struct advisor *advisor,
                               struct trial_result *result)
{
    AUTO(trial_deinit)
    struct trial trial = {options, options->session.listener, result, .input = -1, .output = -1};
    uint64_t start = clock_now();
    result->measure = MEASURE_WALL_TIME;
    notify(trial.listener, NOTICE_NOTE,
           "the command will run many times: %" PRIu64
           " as it is and for each variant; whatever it changes, it will change again",
           options->runs + 1);
    TRY(open_streams(&trial));
    TRY(survey(&trial, advisor));
    struct error *error = run_rounds(&trial);
    notify_progress_end(trial.listener);
    if (error && error->errnum == EINTR) {
        result->was_interrupted = true;
        error_destroy(error);
        error = trial.runs[0].times.count > FEWEST_PAIRS
                    ? NULL
                    : error_new("interrupted before there was a result");
    }
    if (!error)
        conclude(&trial);
    result->duration = clock_now() - start;
    return error;
}
