#include "pagesnoop/host/tasks.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/proc.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

bool task_stat_parse(const char *text, struct task_stat *stat)
{
    // Field numbers as in proc(5).
    enum {
        PARENT = 4,
        MINOR_FAULTS = 10,
        CHILDREN_MINOR_FAULTS,
        MAJOR_FAULTS,
        CHILDREN_MAJOR_FAULTS,
        USER,
        SYSTEM,
        CHILDREN_USER,
        CHILDREN_SYSTEM,
        START = 22,
        VIRTUAL_SIZE,
        CODE_START = 26,
        STACK_START = 28
    };
    // The name may itself hold parentheses and spaces.
    const char *open = strchr(text, '(');
    const char *close = strrchr(text, ')');
    if (!open || !close || close < open || close[1] != ' ' || !close[2])
        return false;

    uint64_t fields[STACK_START + 1] = {0};
    const char *rest = close + 3;
    for (size_t i = PARENT; i <= STACK_START; i++) {
        char *end = NULL;
        fields[i] = strtoull(rest, &end, 10);
        if (end == rest && i <= START)
            return false;
        rest = end;
    }
    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    *stat = (struct task_stat){
        .state = close[2],
        .parent = (pid_t)fields[PARENT],
        .start_time = fields[START],
        .user_time = fields[USER] * tick,
        .system_time = fields[SYSTEM] * tick,
        .children_user_time = fields[CHILDREN_USER] * tick,
        .children_system_time = fields[CHILDREN_SYSTEM] * tick,
        .faults = fields[MINOR_FAULTS] + fields[MAJOR_FAULTS],
        .children_faults = fields[CHILDREN_MINOR_FAULTS] + fields[CHILDREN_MAJOR_FAULTS],
        .virtual_size = fields[VIRTUAL_SIZE],
        .code_start = fields[CODE_START],
        .stack_start = fields[STACK_START],
    };
    memcpy(stat->comm, open + 1, min_u64((size_t)(close - open - 1), sizeof(stat->comm) - 1));
    return true;
}

bool task_stat_read(pid_t pid, pid_t tid, struct task_stat *stat)
{
    char name[32] = "stat";
    if (tid)
        (void)snprintf(name, sizeof(name), "task/%d/stat", tid);
    AUTO_FREE char *text = proc_read(pid, name);
    if (text && task_stat_parse(text, stat))
        return true;
    if (text)
        errno = ESRCH;
    return false;
}

struct error *task_find_process(pid_t tid, pid_t *pid)
{
    AUTO_FREE char *status = proc_read(tid, "status");
    if (!status && errno != ENOENT && errno != ESRCH)
        return error_errno(errno, "cannot read /proc/%d/status", tid);
    struct optional process = field_in_text(status, "Tgid");
    if (!process.known) {
        struct error *error = error_new("no such process: %d", tid);
        error->errnum = ESRCH;
        return error_hint(
            error, "look the id up with pgrep or ps, in the PID namespace that pagesnoop runs in");
    }
    *pid = (pid_t)process.value;
    return NULL;
}

static void list_numbered_entries(const char *path, pid_vector *ids)
{
    AUTO_CLOSEDIR DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]))
            VECTOR_PUSH(ids, (pid_t)strtol(entry->d_name, NULL, 10));
}

void tasks_list_threads(pid_t pid, pid_vector *tids)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/task", pid);
    list_numbered_entries(path, tids);
}

void tasks_list_processes(pid_vector *pids)
{
    list_numbered_entries("/proc", pids);
}

bool task_is_traced(pid_t tid)
{
    AUTO_FREE char *status = proc_read(tid, "status");
    return field_in_text(status, "TracerPid").value;
}
