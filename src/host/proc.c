#include "pagesnoop/host/proc.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"

#include <string.h>
#include <unistd.h>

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

static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

static bool clock_is_shifted(void)
{
    static const char label[] = "monotonic";
    AUTO_FREE char *offsets = proc_read(getpid(), "timens_offsets");
    const char *line = offsets ? strstr(offsets, label) : NULL;
    if (!line)
        return false;
    const char *numbers = line + strlen(label);
    return strspn(numbers, " 0") < strcspn(numbers, "\n");
}

struct error *proc_check_namespaces(void)
{
    if (!proc_is_ours())
        return error_hint(error_new("/proc is missing, or shows another PID namespace"),
                          "mount this namespace's own, as unshare --mount-proc does");
    if (clock_is_shifted())
        return error_hint(
            error_new("this time namespace shifts the clock away from that of perf events"),
            "run pagesnoop outside it; the target may stay inside");
    return NULL;
}

void proc_executable(pid_t tid, char path[PATH_MAX])
{
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", tid);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
}
