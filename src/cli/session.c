#include "cli/session.h"

#include "cli/command.h"
#include "cli/options/code.h"
#include "cli/ui.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

enum {
    PROGRESS_INTERVAL_MS = 250
};

// sudo and timeout can deliver one signal twice.
#define SAME_SIGNAL_TIME SECOND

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

static int watch_signals(struct session *session)
{
    sigset_t endings = ending_signals();
    pthread_sigmask(SIG_BLOCK, &endings, &session->previous_mask);
    session->signal_fd = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
    return session->signal_fd >= 0 ? STATUS_OK
                                   : ui_status(error_errno(errno, "cannot watch for signals"));
}

static void describe(const struct capture *capture)
{
    const struct sampling_plan *plan = capture_plan(capture);
    if (plan->reason)
        ui_note("%s", plan->reason);
    if (plan->caveat)
        ui_note("%s", plan->caveat);
    for (const char *const *note = capture_notes(capture); *note; note++)
        ui_note("%s", *note);
    ui_detail("%s", capture_details(capture));
}

static int begin(struct capture *capture)
{
    int command_errno = 0;
    int status = ui_status(capture_begin(capture, &command_errno));
    if (command_errno)
        return command_errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    return status;
}

int session_open(struct session *session, const struct capture_options *options)
{
    *session = (struct session){.signal_fd = -1, .duration = options->duration};
    int status = ui_status(capture_create(options, &session->capture));
    if (status)
        return status;
    describe(session->capture);
    if ((status = watch_signals(session)) || (status = begin(session->capture)))
        session_close(session);
    return status;
}

static void show_progress(const struct session *session)
{
    struct capture_progress progress = capture_progress(session->capture);
    ui_progress("%s%s%s: %s samples, %s with an address, %s lost (Ctrl-C ends)",
                format_duration(progress.elapsed).text, session->duration ? " of " : "",
                session->duration ? format_duration(session->duration).text : "",
                format_count(progress.samples).text, format_count(progress.addressed).text,
                format_count(progress.lost).text);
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
        _exit(ui_status(error_new("interrupted again before all samples were delivered")));
    }
}

struct error *session_stream(struct session *session, struct sink *sink)
{
    return capture_stream(session->capture, code_option_apply(sink, &session->code_view));
}

int session_run(struct session *session, struct sink *sink)
{
    int status = ui_status(session_stream(session, sink));
    if (status)
        return status;
    struct pollfd watched[] = {{.fd = session->signal_fd, .events = POLLIN},
                               {.fd = capture_ended_fd(session->capture), .events = POLLIN}};
    int timeout = isatty(STDERR_FILENO) ? PROGRESS_INTERVAL_MS : -1;
    for (;;) {
        if (poll(watched, ARRAY_SIZE(watched), timeout) <= 0)
            show_progress(session);
        else if (watched[1].revents)
            break;
        else
            obey_signal(session);
    }
    session->interrupted |= watched[0].revents != 0;
    struct error *error = capture_finish(session->capture, &session->result);
    ui_progress_clear();
    return ui_status(error);
}

void session_close(struct session *session)
{
    capture_destroy(TAKE(session->capture));
    code_option_end(&session->code_view);
    // These signals have been obeyed; left pending, they would kill us once unblocked.
    struct signalfd_siginfo signal;
    while (read(session->signal_fd, &signal, sizeof(signal)) > 0)
        session->interrupted = true;
    close_fd(&session->signal_fd);
    pthread_sigmask(SIG_SETMASK, &session->previous_mask, NULL);
}
