#include "actions/trial/runner.h"

#include "actions/trial/job.h"
#include "actions/trial/reservation.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/capture/launch.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/trial/figures.h"
#include "pagesnoop/trial/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define RETRY_PAUSE (100 * MILLISECOND)
#define VACANCY_PATIENCE (5 * SECOND)
#define NEVER UINT64_MAX

enum {
    LOOK_INTERVAL_MS = 20,
    SEARCHED_OUTPUT = 1 << 20, // bytes, from its end
};

// What one run has started. All zeros can be deinitialised.
struct setup {
    struct runner *runner;
    const struct launch_variant *variant;
    struct reservation reservation;
    struct job subject; // the command or the server
    struct job watcher; // for `promoted`
    struct job client;  // --ready or --load
    struct job *timed;  // one of those
    bool is_released;
    struct memory_peak peak;
};

static void setup_deinit(struct setup *setup)
{
    job_deinit(&setup->client);
    job_deinit(&setup->subject);
    job_deinit(&setup->watcher);
    reservation_deinit(&setup->reservation);
    memory_peak_deinit(&setup->peak);
}

static struct error *failure_of(const struct setup *setup, const struct job *job, const char *noun)
{
    AUTO_FREE char *what = xasprintf("%s (%s)", noun, setup->variant->name);
    return job_failure(job, what);
}

// A server that detaches itself ends with status 0, and lives on in a child.
static bool server_is_dead(const struct setup *setup)
{
    const struct job_state *state = &setup->subject.state;
    return setup->runner->options->load && (state->is_gone || state->status);
}

static struct error *check_subject(const struct setup *setup)
{
    const struct job_state *state = &setup->subject.state;
    setup->runner->command_errno = state->command_errno;
    if (state->command_errno)
        return launch_error(state->command_errno,
                            setup->runner->options->session.capture.target.command[0]);
    if (server_is_dead(setup))
        return failure_of(setup, &setup->subject, "the server");
    return state->status ? failure_of(setup, &setup->subject, "a run") : NULL;
}

// Returns whether there is no more to wait for.
static bool look(struct setup *setup, struct job *awaited)
{
    job_poll(&setup->subject);
    job_poll(awaited);
    if (awaited == setup->timed && setup->is_released)
        memory_peak_update(&setup->peak, clock_now());
    return awaited->state.has_exited || server_is_dead(setup);
}

// Waits until the job, which may be none, has exited, or the deadline has come.
static struct error *await(struct setup *setup, struct job *job, uint64_t deadline)
{
    struct pollfd watched[] = {{.fd = setup->runner->signal_fd, .events = POLLIN},
                               {.fd = job->keeper ? job->line : -1, .events = POLLIN}};
    do
        poll(watched, ARRAY_SIZE(watched), job->state.has_exited ? 0 : LOOK_INTERVAL_MS);
    while (!watched[0].revents && !look(setup, job) && clock_now() < deadline);
    return watched[0].revents ? error_errno(EINTR, "the trial was cut short")
                              : check_subject(setup);
}

static struct error *run_client(struct setup *setup, const char *line, uint64_t deadline)
{
    job_deinit(&setup->client);
    TRY(job_prepare_shell(&setup->client, line));
    job_release(&setup->client);
    return await(setup, &setup->client, deadline);
}

static uint64_t patience(const struct setup *setup)
{
    return setup->runner->options->session.capture.duration;
}

static struct error *check_load(struct setup *setup)
{
    struct job *load = &setup->client;
    if (!load->state.has_exited)
        return job_quote(load,
                         error_new("the load (%s) did not end within %s, the --duration",
                                   setup->variant->name, format_duration(patience(setup)).text));
    if (!load->state.status)
        return NULL;
    // A load notices the server's death before the server's keeper does.
    TRY(await(setup, &(struct job){0}, clock_now() + RETRY_PAUSE));
    return failure_of(setup, load, "the load");
}

// Without --ready, the first load that succeeds shows it.
static struct error *await_readiness(struct setup *setup)
{
    const struct trial_options *options = setup->runner->options;
    const struct job_state *probe = &setup->client.state;
    uint64_t deadline = clock_now() + patience(setup);
    for (;;) {
        TRY(run_client(setup, options->ready ?: options->load, deadline));
        if (probe->has_exited && !probe->status)
            return NULL;
        // The shell's own statuses, for a command that it cannot run, will not change.
        if (WEXITSTATUS(probe->status) == 126 || WEXITSTATUS(probe->status) == 127)
            return failure_of(setup, &setup->client, options->ready ? "--ready" : "the load");
        if (clock_now() + RETRY_PAUSE >= deadline)
            break;
        TRY(await(setup, &(struct job){0}, clock_now() + RETRY_PAUSE));
    }
    AUTO_FREE char *said = job_output(&setup->client, 200);
    return job_quote(
        &setup->subject,
        error_new("the server (%s) was not ready after %s; %s %s%s%s", setup->variant->name,
                  format_duration(patience(setup)).text, options->ready ? "--ready" : "the load",
                  probe->has_exited ? "still fails" : "has not ended", *said ? ": " : "",
                  strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said));
}

// The load would reach some other server, which may be in service. A --ready that only waits a
// while cannot tell.
static struct error *check_vacancy(struct runner *runner)
{
    const char *ready = runner->options->ready;
    if (!ready || (starts_with(ready, "sleep ") && !strpbrk(ready, ";&|\n")))
        return NULL;
    AUTO(setup_deinit) struct setup setup = {.runner = runner};
    TRY(run_client(&setup, ready, clock_now() + VACANCY_PATIENCE));
    if (!setup.client.state.has_exited || setup.client.state.status)
        return NULL;
    return error_hint(error_new("--ready succeeds before the server is started"),
                      "another server may be answering: stop it, or give this one its own port");
}

// Every run must read the same, which only a file can give.
struct error *runner_init(struct runner *runner, const struct trial_options *options)
{
    char program[PATH_MAX];
    struct stat input = {0};
    sigset_t endings = ending_signals();
    proc_executable(getpid(), program);
    fstat(STDIN_FILENO, &input);
    if (S_ISFIFO(input.st_mode) && !options->load)
        notify(options->session.listener, NOTICE_NOTE,
               "the command reads nothing, since a pipe cannot be read twice; redirect a file to "
               "give it input");
    *runner = (struct runner){
        options, xstrdup(program),
        .input = S_ISREG(input.st_mode) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : 0,
        .input_start = lseek(STDIN_FILENO, 0, SEEK_CUR),
        .signal_fd = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK)};
    sigprocmask(SIG_BLOCK, &endings, &runner->previous_mask);
    if (runner->input < 0 || runner->signal_fd < 0)
        return error_errno(errno, "cannot begin the trial");
    TRY(options->reserve ? pool_check_rights() : NULL);
    return check_vacancy(runner);
}

void runner_deinit(struct runner *runner)
{
    if (!runner->options)
        return;
    // These signals have been obeyed; left pending, they would kill us once unblocked.
    drain_signals(runner->signal_fd);
    close_fd(&runner->signal_fd);
    if (runner->input > 0)
        close(runner->input);
    sigprocmask(SIG_SETMASK, &runner->previous_mask, NULL);
    free(runner->own_program);
}

static struct error *prepare_subject(struct setup *setup)
{
    const struct runner *runner = setup->runner;
    const struct launch_variant *variant = setup->variant;
    word_list words = {0}, environment = {0};
    for (char **word = runner->options->session.capture.target.command; *word; word++)
        VECTOR_PUSH(&words, *word);
    VECTOR_FOR_EACH(word, &variant->arguments)
        VECTOR_PUSH(&words, *word);
    VECTOR_FOR_EACH(word, &variant->environment)
        VECTOR_PUSH(&environment, *word);
    VECTOR_PUSH(&words, NULL);
    VECTOR_PUSH(&environment, NULL);
    if (runner->input)
        lseek(runner->input, runner->input_start, SEEK_SET);
    struct error *error = job_prepare(
        &setup->subject, (struct target){.command = words.items,
                                         .command_input_fd = runner->input,
                                         .command_environment = environment.items,
                                         .command_disables_thp = variant->disables_thp});
    VECTOR_FREE(&words);
    VECTOR_FREE(&environment);
    setup->peak.root = setup->subject.keeper;
    return error;
}

// Beside a command it runs as the user would run it. A server's gentle sampling would take minutes
// to get where it then stays, so there it samples densely, and only during the warm-up.
static struct error *prepare_watcher(struct setup *setup)
{
    AUTO_FREE char *pid = xasprintf("--pid=%d", setup->subject.keeper);
    AUTO_FREE char *rate =
        setup->runner->options->load ? xasprintf("--freq=%d", DENSE_FREQUENCY) : NULL;
    char *words[] = {
        setup->runner->own_program, (char[]){"promote"}, (char[]){"--watch"}, pid, rate, NULL};
    return job_prepare(&setup->watcher, (struct target){.command = words});
}

static bool release_and_look(void *context, struct capture_progress progress)
{
    (void)progress;
    struct setup *setup = context;
    if (setup->is_released)
        return look(setup, setup->timed);
    if (setup->timed == &setup->subject)
        job_release(&setup->watcher);
    job_release(setup->timed);
    setup->is_released = true;
    return false;
}

static struct error *run_timed(struct setup *setup, struct advisor *advisor, uint64_t limit)
{
    if (!advisor) {
        release_and_look(setup, (struct capture_progress){0});
        return await(setup, setup->timed, limit ? clock_now() + limit : NEVER);
    }
    struct session_options sampling = setup->runner->options->session;
    sampling.capture.target = (struct target){.pids = {&setup->subject.keeper, 1, 1}};
    sampling.capture.duration = limit;
    sampling.repeats = setup->runner->has_sampled;
    sampling.should_stop = release_and_look;
    sampling.context = setup;
    sample_densely(&sampling.capture.sampling);
    setup->runner->has_sampled = true;
    TRY(advisor_sample(advisor, &sampling));
    return advisor->interrupted ? error_errno(EINTR, "the trial was cut short")
                                : await(setup, setup->timed, 0);
}

static double nanoseconds(struct timeval time)
{
    return (double)time.tv_sec * SECOND + (double)time.tv_usec * MICROSECOND;
}

static struct error *run_command(struct setup *setup, struct advisor *advisor, double *figures)
{
    const struct job_state *state = &setup->subject.state;
    setup->timed = &setup->subject;
    TRY(run_timed(setup, advisor, 0));
    job_stop(&setup->subject);
    figures[RUN_SPEED] = SECOND / (double)max_u64(state->wall_time, 1);
    figures[RUN_USER_TIME] = nanoseconds(state->usage.ru_utime);
    figures[RUN_SYSTEM_TIME] = nanoseconds(state->usage.ru_stime);
    figures[RUN_FAULTS] = (double)(state->usage.ru_minflt + state->usage.ru_majflt);
    figures[RUN_CPU] = (figures[RUN_USER_TIME] + figures[RUN_SYSTEM_TIME]) / SECOND;
    figures[RUN_PEAK] = (double)max_u64(setup->peak.bytes, (uint64_t)state->usage.ru_maxrss * KIB);
    return NULL;
}

static struct error *read_figure(const struct setup *setup, const char *option, const char *pattern,
                                 double *figure)
{
    if (!pattern)
        return NULL;
    AUTO_FREE char *output = job_output(&setup->client, SEARCHED_OUTPUT);
    struct error *error = error_context(pattern_read(pattern, output, figure), "%s", option);
    return error ? job_quote(&setup->client, error) : NULL;
}

static struct error *warm_up(struct setup *setup)
{
    const struct trial_options *options = setup->runner->options;
    job_release(&setup->subject);
    TRY(await_readiness(setup));
    job_release(&setup->watcher);
    for (unsigned left = setup->runner->more_warm_ups + !!options->ready; left; left--) {
        TRY(run_client(setup, options->load, clock_now() + patience(setup)));
        TRY(check_load(setup));
    }
    job_poll(&setup->watcher);
    TRY(setup->watcher.state.status ? failure_of(setup, &setup->watcher, "promote --watch") : NULL);
    job_deinit(&setup->watcher);
    return NULL;
}

static struct error *run_server(struct setup *setup, struct advisor *advisor, double *figures)
{
    const struct trial_options *options = setup->runner->options;
    TRY(warm_up(setup));
    job_deinit(&setup->client);
    TRY(job_prepare_shell(&setup->client, options->load));
    setup->timed = &setup->client;
    struct cpu_time before = usage_cpu_time(setup->subject.keeper);
    TRY(run_timed(setup, advisor, patience(setup)));
    TRY(check_load(setup));
    struct cpu_time after = usage_cpu_time(setup->subject.keeper);
    double seconds = (double)max_u64(setup->client.state.wall_time, 1) / SECOND;
    figures[RUN_SPEED] = 1 / seconds;
    TRY(read_figure(setup, "--rate", options->rate, &figures[RUN_SPEED]));
    TRY(read_figure(setup, "--latency", options->latency, &figures[RUN_LATENCY]));
    figures[RUN_USER_TIME] = (double)after.user - (double)before.user;
    figures[RUN_SYSTEM_TIME] = (double)after.system - (double)before.system;
    figures[RUN_FAULTS] = (double)after.faults - (double)before.faults;
    if (before.known && after.known)
        figures[RUN_CPU] = (figures[RUN_USER_TIME] + figures[RUN_SYSTEM_TIME]) / SECOND /
                           (figures[RUN_SPEED] * seconds);
    figures[RUN_PEAK] = (double)setup->peak.bytes;
    job_stop(&setup->subject);
    return NULL;
}

struct error *runner_run(struct runner *runner, const struct launch_variant *variant,
                         struct advisor *advisor, struct run *run)
{
    AUTO(setup_deinit) struct setup setup = {.runner = runner, .variant = variant};
    *run = (struct run){0};
    // Only for this run: PostgreSQL, for one, takes free pages without being told to.
    TRY(runner->options->reserve ? reservation_init(&setup.reservation, variant->pool_pages)
                                 : NULL);
    TRY(prepare_subject(&setup));
    TRY(variant->is_promoted ? prepare_watcher(&setup) : NULL);
    TRY((runner->options->load ? run_server : run_command)(&setup, advisor, run->figures));
    run->wall_time = setup.timed->state.wall_time;
    if (!setup.subject.state.is_gone)
        return error_hint(
            error_new("some processes of the run (%s) could not be ended", variant->name),
            "they may be another user's: run the trial itself as that user, or as root");
    // One that came too late for a brief run has failed too, but has changed nothing.
    job_poll(&setup.watcher);
    const struct job_state *watcher = &setup.watcher.state;
    bool failed_early = watcher->status && run->wall_time > watcher->wall_time + SECOND;
    return failed_early ? failure_of(&setup, &setup.watcher, "promote --watch") : NULL;
}
