#include "trial/progress.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/util.h"
#include "pagesnoop/host/descriptor_limit.h"
#include "pagesnoop/trial/figures.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPACES " \t\r\n"

enum {
    PATIENCE_SECONDS = 10,
    LONGEST_OUTPUT = 4096,
    STATUS_NO_SHELL = 127,
    TRIES = 5 // a file that is being rewritten is empty for a moment
};

static int spawn_shell(const char *command, int output, int errors, pid_t *pid)
{
    if ((*pid = fork()) < 0)
        return errno;
    // In a group of its own, a whole pipeline can be ended. Both set it, as either may run first.
    setpgid(*pid, *pid);
    if (*pid)
        return 0;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    descriptor_limit_restore();
    execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(STATUS_NO_SHELL);
}

// A file that cannot grow, so that a command that never stops printing fails.
static int open_output(void)
{
    int fd = memfd_create("progress", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, LONGEST_OUTPUT) || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW)))
        close_fd(&fd);
    return fd;
}

static char *text_of(int fd)
{
    char *text = xcalloc(LONGEST_OUTPUT + 1, 1);
    if (pread(fd, text, LONGEST_OUTPUT, 0) < 0)
        *text = '\0';
    return text;
}

static struct error *run_once(const char *command, int cancel_fd, char **printed)
{
    AUTO_CLOSE int output = open_output();
    AUTO_CLOSE int errors = open_output();
    pid_t pid = 0;
    (void)signal(SIGCHLD, SIG_DFL); // or the status would be thrown away
    int errnum = output < 0 || errors < 0 ? errno : spawn_shell(command, output, errors, &pid);
    if (errnum || !pid)
        return error_errno(errnum, "cannot run the progress command");

    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd watched[] = {{.fd = pidfd, .events = POLLIN},
                               {.fd = cancel_fd, .events = POLLIN}};
    while (poll(watched, ARRAY_SIZE(watched), PATIENCE_SECONDS * 1000) < 0 && errno == EINTR)
        continue;
    if (!watched[0].revents)
        kill(-pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    if (!watched[0].revents && watched[1].revents)
        return error_errno(EINTR, "the progress command was cut short");
    if (!watched[0].revents)
        return error_hint(
            error_new("the progress command did not end within %d s", PATIENCE_SECONDS),
            "it must print its count once and exit");
    AUTO_FREE char *complaint = text_of(errors);
    if (status)
        return error_hint(
            error_new("the progress command failed with status %d%s%.*s",
                      WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                      *complaint ? ": " : "", (int)strcspn(complaint, "\r\n"), complaint),
            "try it in sh, as the user who runs pagesnoop");
    *printed = text_of(output);
    return NULL;
}

struct error *progress_read(const char *command, int cancel_fd, double *count)
{
    for (int tries = 1;; tries++) {
        AUTO_FREE char *printed = NULL;
        TRY(run_once(command, cancel_fd, &printed));
        if (printed && (printed[strspn(printed, SPACES)] || tries == TRIES))
            return progress_parse(printed, count);
    }
}
