#include "actions/trial/job.h"

#include "pagesnoop/actions/session.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/capture/launch.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

// A database writes its buffers out before it ends.
#define GRACE_TIME (30 * SECOND)
// A process of another user, as under sudo, may be beyond our signals.
#define GIVING_UP_TIME (40 * SECOND)

enum {
    SHOWN_OUTPUT = 4096,
    SIGNAL_INTERVAL_MS = 100,
};

struct keeper {
    int line, children;
    pid_t command;
    uint64_t start;
    struct job_state state;
};

static void report(const struct keeper *keeper)
{
    send(keeper->line, &keeper->state, sizeof(keeper->state), MSG_NOSIGNAL);
}

// Returns whether any child is left.
static bool reap(struct keeper *keeper)
{
    drain_signals(keeper->children);
    pid_t pid = 0;
    for (int status = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != keeper->command || keeper->state.has_exited)
            continue;
        keeper->state.has_exited = true;
        keeper->state.status = status;
        keeper->state.wall_time = clock_now() - keeper->start;
        report(keeper);
    }
    return !pid;
}

// Each is asked only once, since many servers take a second signal as the order to abort.
static void signal_descendants(struct map *asked, bool kills)
{
    pid_vector family = {0};
    VECTOR_PUSH(&family, getpid());
    tasks_add_descendants(&family);
    for (size_t i = 1; i < family.count; i++) {
        if (!map_slot(asked, (uint64_t)family.items[i], 0)->number++ || kills) {
            kill(family.items[i], kills ? SIGKILL : SIGTERM);
            kill(family.items[i], SIGCONT);
        }
    }
    VECTOR_FREE(&family);
}

static void supervise(struct keeper *keeper)
{
    struct pollfd watched[] = {{.fd = keeper->children, .events = POLLIN},
                               {.fd = keeper->line, .events = POLLIN}};
    while (reap(keeper) && !watched[1].revents)
        poll(watched, ARRAY_SIZE(watched), -1);
    struct map asked = {0};
    for (uint64_t start = clock_now(); reap(keeper) && clock_now() < start + GIVING_UP_TIME;) {
        signal_descendants(&asked, clock_now() > start + GRACE_TIME);
        poll(watched, 1, SIGNAL_INTERVAL_MS);
    }
    map_deinit(&asked);
    keeper->state.is_gone = !reap(keeper);
    struct rusage own = {0};
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &keeper->state.usage);
    // An exec keeps the peak of the fork before it, which was ours.
    if (keeper->state.usage.ru_maxrss <= own.ru_maxrss)
        keeper->state.usage.ru_maxrss = 0;
}

// The terminal's signals must miss the job. A session of its own would also give it a scheduling
// group of its own, and so undo the user's `nice`.
static void leave_terminal(void)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    setpgid(0, 0);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
}

static _Noreturn void keep(int line, const struct target *command)
{
    struct keeper keeper = {.line = line};
    struct launch launch = {0};
    sigset_t signals;
    leave_terminal();
    prctl(PR_SET_NAME, "trial-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    dup2(command->command_output_fd, STDOUT_FILENO);
    dup2(command->command_output_fd, STDERR_FILENO);
    if (recv(line, &(char){0}, 1, 0) != 1)
        _exit(EXIT_SUCCESS); // this is the child
    sigemptyset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    AUTO_ERROR struct error *error = launch_prepare(&launch, command);
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    keeper.children = signalfd(-1, &signals, SFD_NONBLOCK);
    keeper.command = launch.pid;
    keeper.start = clock_now();
    error = error ?: launch_run(&launch, command->command[0], &keeper.state.command_errno);
    if (error)
        dprintf(STDERR_FILENO, "%s\n", error->message);
    supervise(&keeper);
    report(&keeper);
    _exit(EXIT_SUCCESS);
}

struct error *job_prepare(struct job *job, struct target command)
{
    int ends[2];
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int output = file_open_temporary(O_APPEND);
    if (output < 0)
        return error_hint(error_errno(errno, "cannot make a file for the command's output"),
                          "set TMPDIR to a directory that you may write");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_errno(errno, "cannot start %s", command.command[0]);
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    command.command_input_fd = command.command_input_fd ?: nothing;
    command.command_output_fd = output;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(errno, "cannot start %s", command.command[0]);
    if (!pid) {
        close_fd(&ours);
        keep(theirs, &command);
    }
    *job = (struct job){.keeper = pid, .line = take_fd(&ours), .output = take_fd(&output)};
    return NULL;
}

struct error *job_prepare_shell(struct job *job, const char *line)
{
    AUTO_FREE char *copy = xstrdup(line);
    return job_prepare(
        job, (struct target){.command = (char *[]){(char[]){"/bin/sh"}, (char[]){"-c"}, copy, 0}});
}

void job_release(struct job *job)
{
    if (job->keeper)
        send(job->line, "", 1, MSG_NOSIGNAL);
}

static void receive(struct job *job, int flags)
{
    while (job->keeper && job->line >= 0) {
        ssize_t size = recv(job->line, &job->state, sizeof(job->state), flags);
        if (size < 0 && errno == EAGAIN)
            return;
        if (size > 0 || (size < 0 && errno == EINTR))
            continue;
        close_fd(&job->line);
        waitpid(job->keeper, NULL, 0);
        if (!job->state.has_exited) // it never ran, or its keeper was killed
            job->state = (struct job_state){.has_exited = true, .status = SIGKILL};
    }
}

void job_poll(struct job *job)
{
    receive(job, MSG_DONTWAIT);
}

void job_stop(struct job *job)
{
    // Later keepers have copies of our end, so closing it would not be heard.
    if (job->keeper && job->line >= 0)
        shutdown(job->line, SHUT_WR);
    receive(job, 0);
}

void job_deinit(struct job *job)
{
    job_stop(job);
    if (job->keeper)
        close(job->output);
    *job = (struct job){0};
}

char *job_output(const struct job *job, size_t most)
{
    uint64_t size = (uint64_t)lseek(job->output, 0, SEEK_END), wanted = min_u64(size, most);
    char *text = xcalloc(wanted + 1, 1);
    ssize_t length = pread(job->output, text, wanted, (off_t)(size - wanted));
    for (ssize_t i = 0; i < length; i++)
        if (!text[i] || text[i] == '\r')
            text[i] = '\n';
    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';
    return text;
}

struct error *job_quote(const struct job *job, struct error *error)
{
    AUTO_FREE char *text = job_output(job, SHOWN_OUTPUT);
    if (!*text)
        return error_hint(error, "it printed nothing");
    bool is_cut = lseek(job->output, 0, SEEK_END) > SHOWN_OUTPUT;
    return error_hint(error, "%s:\n%s", is_cut ? "the end of its output" : "its output", text);
}

struct error *job_failure(const struct job *job, const char *what)
{
    int status = job->state.status;
    return job_quote(job, !status ? error_new("%s ended", what)
                          : WIFEXITED(status)
                              ? error_new("%s failed with status %d", what, WEXITSTATUS(status))
                              : error_new("%s was ended by signal %d", what, WTERMSIG(status)));
}
