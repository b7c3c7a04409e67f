#include "pagesnoop/actions/session.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/model/code_view.h"
#include "pagesnoop/model/stall_view.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

enum {
    PROGRESS_INTERVAL_MS = 250,
    WATCH_INTERVAL_MS = 25
};

// sudo and timeout can deliver one signal twice.
#define SAME_SIGNAL_TIME SECOND

bool drain_signals(int fd)
{
    struct signalfd_siginfo signal;
    bool any = false;
    while (read(fd, &signal, sizeof(signal)) > 0)
        any = true;
    return any;
}

sigset_t ending_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    struct sigaction hangup;
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
        sigaddset(&endings, SIGHUP);
    return endings;
}

static struct error *watch_signals(struct session *session)
{
    sigset_t endings = ending_signals();
    pthread_sigmask(SIG_BLOCK, &endings, &session->previous_mask);
    session->signal_fd = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
    return session->signal_fd >= 0 ? NULL : error_errno(errno, "cannot watch for signals");
}

static void describe(const struct capture *capture, const struct session_options *options)
{
    const struct listener *listener = options->listener;
    const struct sampling_plan *plan = capture_plan(capture);
    if (plan->reason)
        listener->notice(options->is_titled && plan->is_best ? NOTICE_DETAIL : NOTICE_NOTE,
                         plan->reason);
    if (plan->caveat)
        listener->notice(NOTICE_NOTE, plan->caveat);
    for (const char *const *note = capture_notes(capture); *note; note++)
        listener->notice(NOTICE_NOTE, *note);
    listener->notice(NOTICE_DETAIL, capture_details(capture));
}

struct error *session_open(struct session *session, const struct session_options *options)
{
    *session = (struct session){.options = options, .signal_fd = -1};
    TRY(capture_create(&options->capture, &session->capture));
    if (!options->repeats)
        describe(session->capture, options);
    struct error *error =
        watch_signals(session) ?: capture_begin(session->capture, &session->command_errno);
    if (error)
        session_close(session);
    return error;
}

static void show_progress(const struct session *session)
{
    struct capture_progress progress = capture_progress(session->capture);
    uint64_t duration = session->options->capture.duration;
    notify(session->options->listener, NOTICE_PROGRESS,
           "%s%s%s: %s samples, %s with an address, %s lost (Ctrl-C ends)",
           format_duration(progress.elapsed).text, duration ? " of " : "",
           duration ? format_duration(duration).text : "", format_count(progress.samples).text,
           format_count(progress.addressed).text, format_count(progress.lost).text);
}

// The first ends the recording. A later one means that the end does not come: the reader of our
// pipe may have stopped reading.
static void obey_signal(struct session *session)
{
    struct signalfd_siginfo signal;
    if (read(session->signal_fd, &signal, sizeof(signal)) <= 0)
        return;
    if (!session->interrupted) {
        session->interrupted = true;
        session->interrupted_at = clock_now();
        capture_stop(session->capture);
    } else if (clock_now() > session->interrupted_at + SAME_SIGNAL_TIME) {
        session->options->listener->abandon(
            error_new("interrupted again before all samples were delivered"));
    }
}

struct error *session_stream(struct session *session, struct sink *sink)
{
    if (session->options->of_code)
        sink = session->code_view = code_view_create(sink);
    if (session->options->of_stalls)
        sink = session->stall_view = stall_view_create(sink);
    return capture_stream(session->capture, sink);
}

struct error *session_run(struct session *session, struct sink *sink)
{
    TRY(session_stream(session, sink));
    struct pollfd watched[] = {{.fd = session->signal_fd, .events = POLLIN},
                               {.fd = capture_ended_fd(session->capture), .events = POLLIN}};
    const struct session_options *options = session->options;
    int timeout = options->should_stop ? WATCH_INTERVAL_MS : PROGRESS_INTERVAL_MS;
    for (;;) {
        if (poll(watched, ARRAY_SIZE(watched), timeout) <= 0)
            show_progress(session);
        else if (watched[1].revents)
            break;
        else
            obey_signal(session);
        if (options->should_stop &&
            options->should_stop(options->context, capture_progress(session->capture)))
            break;
    }
    session->interrupted |= watched[0].revents != 0;
    struct error *error = capture_finish(session->capture, &session->result);
    notify_progress_end(session->options->listener);
    return error;
}

void session_close(struct session *session)
{
    capture_destroy(TAKE(session->capture));
    code_view_destroy(TAKE(session->code_view));
    stall_view_destroy(TAKE(session->stall_view));
    // These signals have been obeyed; left pending, they would kill us once unblocked.
    if (drain_signals(session->signal_fd))
        session->interrupted = true;
    close_fd(&session->signal_fd);
    pthread_sigmask(SIG_SETMASK, &session->previous_mask, NULL);
}
