#include "pagesnoop/host/cpu_time.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/fields.h"

#include <ctype.h>
#include <string.h>

struct cpu_time cpu_time_of_task(pid_t pid, pid_t tid, bool children, pid_t *parent)
{
    struct task_stat stat;
    if (!task_stat_read(pid, tid, &stat))
        return (struct cpu_time){0};
    *parent = stat.parent;
    return (struct cpu_time){true, stat.user_time + (children ? stat.children_user_time : 0),
                             stat.system_time + (children ? stat.children_system_time : 0),
                             stat.faults + (children ? stat.children_faults : 0)};
}

struct cpu_time cpu_time_of_cgroup(const struct cgroup_hierarchy *hierarchy, const char *path)
{
    AUTO_FREE char *file = xasprintf("%s%s/cpu.stat", hierarchy->mount, path);
    AUTO_FREE char *text = file_read(AT_FDCWD, file, NULL);
    struct optional user = field_in_text(text, "user_usec");
    struct optional system = field_in_text(text, "system_usec");
    return (struct cpu_time){.known = user.known && system.known,
                             .user = user.value * MICROSECOND,
                             .system = system.value * MICROSECOND};
}

struct cpu_time cpu_time_of_cpus(const struct cpu_list *cpus)
{
    enum {
        CPU,
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        IRQ,
        SOFTIRQ,
        FIELD_COUNT
    };
    AUTO_FREE char *text = file_read(AT_FDCWD, "/proc/stat", NULL);
    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    bool all = !cpu_list_count(cpus);
    struct cpu_time time = {.known = text};
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        if (strncmp(line, "cpu", 3) != 0)
            continue;
        line += 3;
        // The first line, with no number, is the sum; it keeps the CPUs that go offline.
        bool is_sum = !isdigit((unsigned char)*line);
        uint64_t fields[FIELD_COUNT] = {0};
        for (size_t i = is_sum; i < FIELD_COUNT; i++)
            fields[i] = strtoull(line, &line, 10);
        if (is_sum ? !all : !cpu_list_has(cpus, (unsigned)fields[CPU]))
            continue;
        time.user += (fields[USER] + fields[NICE]) * tick;
        time.system += (fields[SYSTEM] + fields[IRQ] + fields[SOFTIRQ]) * tick;
    }
    return time;
}
