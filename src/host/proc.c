#include "pagesnoop/host/proc.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"

int proc_open(pid_t tid, const char *name)
{
    char path[96];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

char *proc_read(pid_t tid, const char *name)
{
    AUTO_CLOSE int fd = proc_open(tid, name);
    return fd < 0 ? NULL : file_read_fd(fd, NULL);
}
