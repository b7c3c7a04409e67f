#include "pagesnoop/host/process_lock.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/host/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

// The file lasts as long as the process, and no other user can open it to keep us out. flock gives
// no holder, so each contender also marks the byte at its own pid.
int process_lock(pid_t pid, pid_t *holder)
{
    int fd = proc_open(pid, "personality");
    if (fd < 0)
        return -1;
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = getpid(), .l_len = 1});
    if (!flock(fd, LOCK_EX | LOCK_NB))
        return fd;
    int errnum = errno;
    struct flock mark = {.l_type = F_WRLCK};
    fcntl(fd, F_OFD_GETLK, &mark);
    *holder = (pid_t)mark.l_start;
    close(fd);
    errno = errnum;
    return -1;
}
