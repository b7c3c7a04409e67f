#include "pagesnoop/capture/launch.h"
#include "pagesnoop/host/descriptor_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void redirect(const struct target *target)
{
    if (target->command_output_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (target->command_input_fd > 0)
        dup2(target->command_input_fd, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && target->command_output_fd > 0; fd++)
        dup2(target->command_output_fd, fd);
    if (target->command_terminal_fd <= 0)
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            dup2(fd == STDIN_FILENO ? open("/dev/null", O_RDONLY | O_CLOEXEC)
                                    : target->command_terminal_fd,
                 fd);
}

static _Noreturn void become_command(const struct target *target, int gate)
{
    char go = 0;
    ssize_t got = 0;
    do
        got = read(gate, &go, sizeof(go));
    while (got < 0 && errno == EINTR);
    if (got == sizeof(go)) {
        redirect(target);
        descriptor_limit_restore();
        for (char *const *word = target->command_environment; word && *word; word++)
            putenv(*word);
        if (target->command_disables_thp)
            prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        execvp(target->command[0], target->command);
        int reason = errno;
        send(gate, &reason, sizeof(reason), MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE); // this is the child: the parent reports the failure
}

struct error *launch_prepare(struct launch *launch, const struct target *target)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_errno(errno, "cannot start %s", target->command[0]);
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(errno, "cannot start %s", target->command[0]);
    if (!pid) {
        close_fd(&ours);
        become_command(target, theirs);
    }
    // Were it ignored, as our own parent may have left it, the exit status would be thrown away.
    (void)signal(SIGCHLD, SIG_DFL);
    *launch = (struct launch){.pid = pid, .gate = take_fd(&ours)};
    return NULL;
}

static const char *cure(int reason, const char *name)
{
    if (reason != ENOENT)
        return "check that it is a program and may be executed (chmod +x)";
    if (strchr(name, '/'))
        return access(name, F_OK) ? "check the path"
                                  : "the file exists, but its interpreter does not";
    return "it is not in PATH; write ./NAME for a program in this directory";
}

struct error *launch_error(int command_errno, const char *name)
{
    struct error *error = command_errno == ENOENT
                              ? error_new("%s: command not found", name)
                              : error_errno(command_errno, "cannot run %s", name);
    return error_hint(error, "%s", cure(command_errno, name));
}

struct error *launch_run(struct launch *launch, const char *name, int *command_errno)
{
    int reason = 0;
    if (send(launch->gate, "", 1, MSG_NOSIGNAL) != 1)
        return error_errno(errno, "%s was ended before it could start", name);
    // A successful exec closes the other end.
    while (read(launch->gate, &reason, sizeof(reason)) < 0 && errno == EINTR)
        continue;
    if (!reason) {
        close_fd(&launch->gate);
        return NULL;
    }
    *command_errno = reason;
    return launch_error(reason, name);
}

bool launch_poll(struct launch *launch)
{
    if (launch->pid && !launch->exited)
        launch->exited =
            wait4(launch->pid, &launch->status, WNOHANG, &launch->usage) == launch->pid;
    return launch->exited;
}

void launch_deinit(struct launch *launch)
{
    if (launch->pid && launch->gate >= 0) {
        close_fd(&launch->gate);
        waitpid(launch->pid, NULL, 0);
    }
    launch->pid = 0;
}
