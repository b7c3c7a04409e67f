#include "actions/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    WATCH_INTERVAL_MS = 250
};

// What ends us must miss it: a signal to our group or terminal, or to all of our comm.
static void stand_apart(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "trial-guardian");
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
}

static _Noreturn void guard(int line, struct guardian_duties duties)
{
    stand_apart();
    send(line, "", 1, MSG_NOSIGNAL);
    while (poll(&(struct pollfd){.fd = line, .events = POLLIN}, 1, WATCH_INTERVAL_MS) <= 0)
        if (duties.watch)
            duties.watch(duties.context);
    if (recv(line, &(char){0}, 1, 0) != 1)
        duties.rescue(duties.context);
    _exit(EXIT_SUCCESS); // this is the child
}

struct error *guardian_start(struct guardian *guardian, struct guardian_duties duties)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_errno(errno, "cannot start the guardian");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(errno, "cannot start the guardian");
    if (!pid) {
        close_fd(&ours);
        guard(theirs, duties);
    }
    close_fd(&theirs);
    *guardian = (struct guardian){pid, take_fd(&ours)};
    return recv(guardian->line, &(char){0}, 1, 0) == 1
               ? NULL
               : error_new("the guardian ended as it started; nothing was changed");
}

void guardian_dismiss(struct guardian *guardian)
{
    if (!guardian->pid)
        return;
    send(guardian->line, "", 1, MSG_NOSIGNAL);
    close(guardian->line);
    waitpid(guardian->pid, NULL, 0);
    *guardian = (struct guardian){0};
}
