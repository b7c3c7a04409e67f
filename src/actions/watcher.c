#include "pagesnoop/actions/watcher.h"

#include "actions/keeper.h"
#include "pagesnoop/capture/launch.h"
#include "pagesnoop/capture/pace.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/memory_scan.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

#define EAGER_TICK (250 * MILLISECOND)
#define REOPEN_PAUSE SECOND

struct watcher {
    const struct watch_options *options;
    const struct listener *listener;
    struct target target; // a command's is its process
    struct launch launch;
    int signal_fd;
    sigset_t previous_mask;
    uint64_t start_time, deadline;
    bool is_over;
    struct keeper keeper;
    VECTOR(uint64_t) cgroup_ids; // a cgroup that is made again under its name is another

    struct capture_options sampling;
    struct capture *capture; // NULL while there is none
    uint64_t reopen_at;
    struct window window;
};

static void stop_sampling(struct watcher *watcher)
{
    if (!watcher->capture)
        return;
    capture_destroy(TAKE(watcher->capture));
    window_deinit(&watcher->window);
}

static void watcher_deinit(struct watcher *watcher)
{
    stop_sampling(watcher);
    keeper_deinit(&watcher->keeper);
    launch_deinit(&watcher->launch);
    VECTOR_FREE(&watcher->target.pids);
    VECTOR_FREE(&watcher->cgroup_ids);
    if (watcher->signal_fd < 0)
        return;
    // Left pending, a signal that came twice would kill us once unblocked.
    drain_signals(watcher->signal_fd);
    close(watcher->signal_fd);
    sigprocmask(SIG_SETMASK, &watcher->previous_mask, NULL);
}

// Only the timer can rest between bursts, so it comes before the hardware's sources.
static struct error *create_capture(struct watcher *watcher)
{
    struct capture_options *sampling = &watcher->sampling;
    *sampling = (struct capture_options){watcher->target,
                                         .sampling = watcher->options->session.capture.sampling};
    if (!sampling->sampling.source) {
        sampling->sampling.source = &source_timer;
        AUTO_ERROR struct error *error = capture_create(sampling, &watcher->capture);
        if (!error && !capture_plan(watcher->capture)->flaw)
            return NULL;
        capture_destroy(TAKE(watcher->capture));
        sampling->sampling.source = NULL;
    }
    TRY(capture_create(sampling, &watcher->capture));
    if (capture_plan(watcher->capture)->source->meaning != MEANING_FAULT)
        return NULL;
    capture_destroy(TAKE(watcher->capture));
    return no_heat_error();
}

static struct error *start_sampling(struct watcher *watcher)
{
    TRY(create_capture(watcher));
    // The weights of bursts at different paces would let a few samples decide.
    struct error *error = window_init(&watcher->window, !capture_plan(watcher->capture)->may_burst);
    capture_set_pace(watcher->capture, PACE_EAGER);
    error = error ?: capture_begin(watcher->capture, &(int){0});
    return error ?: capture_stream(watcher->capture, &watcher->window.sink);
}

// A capture also ends when its last process starts a set-uid program, or changes its user.
static struct error *resume_sampling(struct watcher *watcher, uint64_t now)
{
    pid_vector family = {0};
    changer_list_family(&watcher->keeper.holdings.changer, &family);
    watcher->target.pids.count = 0;
    VECTOR_FOR_EACH(pid, &family)
        if (footprint_read(*pid, &(struct footprint){0}))
            VECTOR_PUSH(&watcher->target.pids, *pid);
    VECTOR_FREE(&family);
    watcher->reopen_at = now + REOPEN_PAUSE;
    if (!watcher->target.pids.count) {
        watcher->is_over = true;
        return NULL;
    }
    AUTO_ERROR struct error *error = start_sampling(watcher);
    if (error)
        stop_sampling(watcher);
    pacer_call(&watcher->keeper.pacer);
    return error && error->errnum != ESRCH ? TAKE(error) : NULL;
}

static struct error *watch_signals(struct watcher *watcher)
{
    static const int passed_on[] = {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD};
    sigset_t signals = ending_signals();
    for (size_t i = 0; watcher->launch.pid && i < ARRAY_SIZE(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    watcher->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (watcher->signal_fd < 0)
        return error_errno(errno, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &signals, &watcher->previous_mask);
    return NULL;
}

static void obey_signals(struct watcher *watcher)
{
    struct launch *launch = &watcher->launch;
    struct signalfd_siginfo signal;
    while (read(watcher->signal_fd, &signal, sizeof(signal)) > 0) {
        // A terminal signals the whole foreground group, but its hang-up only the session's leader.
        bool has_it = signal.ssi_code == SI_KERNEL && getpgid(launch->pid) == getpgrp() &&
                      !(signal.ssi_signo == SIGHUP && getsid(0) == getpid());
        if (!launch->pid || launch_poll(launch))
            watcher->is_over = true;
        else if (signal.ssi_signo != SIGCHLD && !has_it && (pid_t)signal.ssi_pid != launch->pid)
            kill(launch->pid, (int)signal.ssi_signo);
    }
}

static struct error *report(struct watcher *watcher, bool is_last)
{
    struct holdings *holdings = &watcher->keeper.holdings;
    struct watch_report *report = &holdings->report;
    if (!report->changes.count && !is_last)
        return NULL;
    report->time = clock_now() - watcher->start_time;
    report->is_last = is_last;
    report->held = holdings->ledger.held * machine_pmd_size();
    report->added = holdings->changer.allowance.spent;
    watch_report_join(report);
    struct error *error = watcher->options->report(watcher->options->context, report);
    VECTOR_FREE(&report->changes);
    return error;
}

static bool has_lost_cgroups(const struct watcher *watcher)
{
    const struct changer *changer = &watcher->keeper.holdings.changer;
    for (size_t i = 0; i < changer->cgroups.count; i++)
        if (cgroup_id(&changer->hierarchy, changer->cgroups.items[i]) ==
            watcher->cgroup_ids.items[i])
            return false;
    return changer->cgroups.count;
}

static void look_at_samples(struct watcher *watcher, uint64_t now)
{
    struct keeper *keeper = &watcher->keeper;
    struct glance latest, whole;
    window_glance(&watcher->window, &latest, &whole);
    enum pacer_step step =
        keeper->is_in_round ? PACER_WAIT : pacer_look(&keeper->pacer, latest, whole, now);
    if (step == PACER_RESTART)
        window_restart(&watcher->window);
    bool is_eager = keeper->pacer.is_eager && step != PACER_RANK;
    capture_set_pace(watcher->capture, is_eager ? PACE_EAGER : PACE_RESTING);
    if (step == PACER_RANK)
        keeper_begin_round(keeper, &watcher->window);
    for (char *warning; (warning = window_next_warning(&watcher->window)); free(warning))
        watcher->listener->notice(NOTICE_WARNING, warning);
}

static struct error *work(struct watcher *watcher, uint64_t now)
{
    struct keeper *keeper = &watcher->keeper;
    if (now >= keeper->next_guard)
        keeper_guard(keeper, now);
    if (keeper->is_in_round && now >= pacer_next_change(&keeper->pacer)) {
        keeper_step(keeper);
        if (!keeper->is_in_round && watcher->capture)
            window_restart(&watcher->window);
    }
    if (!keeper->is_in_round)
        TRY(report(watcher, false));
    if (!watcher->capture && now >= watcher->reopen_at)
        TRY(resume_sampling(watcher, now));
    if (watcher->capture)
        look_at_samples(watcher, clock_now());
    return NULL;
}

static uint64_t next_wake(const struct watcher *watcher, uint64_t now)
{
    const struct keeper *keeper = &watcher->keeper;
    uint64_t due = min_u64(keeper->next_guard, watcher->deadline);
    if (keeper->is_in_round)
        due = min_u64(due, pacer_next_change(&keeper->pacer));
    if (keeper->pacer.is_eager)
        due = min_u64(due, now + EAGER_TICK);
    return watcher->capture ? due : min_u64(due, watcher->reopen_at);
}

static struct error *follow(struct watcher *watcher)
{
    enum {
        SIGNALS,
        ENDED,
        SAMPLES,
        COUNT
    };
    for (uint64_t now = clock_now(); now < watcher->deadline; now = clock_now()) {
        TRY(work(watcher, now));
        bool samples = watcher->capture;
        struct pollfd fds[COUNT] = {
            [SIGNALS] = {watcher->signal_fd, .events = POLLIN},
            [ENDED] = {samples ? capture_ended_fd(watcher->capture) : -1, .events = POLLIN},
            [SAMPLES] = {samples ? watcher->window.ready_fd : -1, .events = POLLIN}};
        now = clock_now();
        uint64_t wait = watcher->is_over ? 0 : max_u64(next_wake(watcher, now), now) - now;
        ppoll(fds, COUNT, &(struct timespec){(time_t)(wait / SECOND), (long)(wait % SECOND)}, NULL);
        if (fds[SIGNALS].revents)
            obey_signals(watcher);
        if (watcher->is_over || has_lost_cgroups(watcher))
            break;
        if (fds[ENDED].revents) {
            TRY(capture_finish(watcher->capture, &(struct capture_result){0}));
            stop_sampling(watcher);
        }
    }
    return NULL;
}

static struct error *prepare(struct watcher *watcher)
{
    const struct watch_options *options = watcher->options;
    const struct target *asked = &options->session.capture.target;
    struct holdings *holdings = &watcher->keeper.holdings;
    watcher->target = *asked;
    watcher->target.command = NULL;
    watcher->target.pids = (pid_vector){0};
    VECTOR_FOR_EACH(pid, &asked->pids)
        VECTOR_PUSH(&watcher->target.pids, *pid);
    if (asked->command) {
        TRY(launch_prepare(&watcher->launch, asked));
        VECTOR_PUSH(&watcher->target.pids, watcher->launch.pid);
        // The command still needs its signals passed on when nobody reads our lines any more.
        (void)signal(SIGPIPE, SIG_IGN);
    }
    struct error *error =
        check_collapse_rights(&watcher->target, options->dry_run, watcher->listener);
    TRY(asked->command ? error_context(error, "%s was not started", asked->command[0]) : error);
    TRY(changer_init_for(&holdings->changer, &watcher->target, options->dry_run));
    TRY(changer_lock(&holdings->changer));
    VECTOR_FOR_EACH(path, &holdings->changer.cgroups)
        VECTOR_PUSH(&watcher->cgroup_ids, cgroup_id(&holdings->changer.hierarchy, *path));
    holdings->ledger.budget = options->limits.budget / machine_pmd_size();
    holdings->report = (struct watch_report){
        .dry_run = options->dry_run, .budget = options->limits.budget, .verdict = VERDICT_TOO_FEW};
    TRY(watch_signals(watcher));
    TRY(start_sampling(watcher));
    watcher->listener->notice(NOTICE_DETAIL, capture_details(watcher->capture));
    watcher->start_time = clock_now();
    uint64_t duration = options->session.capture.duration;
    watcher->deadline = duration ? watcher->start_time + duration : UINT64_MAX;
    pacer_init(&watcher->keeper.pacer, watcher->start_time);
    return NULL;
}

static void await_command(struct watcher *watcher, struct watch_result *result)
{
    while (!launch_poll(&watcher->launch)) {
        poll(&(struct pollfd){watcher->signal_fd, .events = POLLIN}, 1, -1);
        obey_signals(watcher);
    }
    result->command_exited = true;
    result->command_status = watcher->launch.status;
}

struct error *watch(const struct watch_options *options, struct watch_result *result)
{
    *result = (struct watch_result){0};
    char *const *command = options->session.capture.target.command;
    AUTO(watcher_deinit)
    struct watcher watcher = {options, options->session.listener, .signal_fd = -1,
                              .keeper.limits = options->limits};
    TRY(prepare(&watcher));
    if (command)
        TRY(launch_run(&watcher.launch, command[0], &result->command_errno));
    AUTO_ERROR struct error *error = follow(&watcher);
    // Of a target that has ended, the summary gives the last that was seen.
    if (watcher.capture && !watcher.launch.exited && !has_lost_cgroups(&watcher))
        holdings_audit(&watcher.keeper.holdings, false, clock_now());
    stop_sampling(&watcher);
    error = error ?: report(&watcher, true);
    if (!command)
        return TAKE(error);
    if (error)
        notify(watcher.listener, NOTICE_WARNING, "%s runs on unwatched: %s", command[0],
               error->message);
    keeper_deinit(&watcher.keeper);
    watcher.keeper = (struct keeper){0};
    await_command(&watcher, result);
    return NULL;
}
