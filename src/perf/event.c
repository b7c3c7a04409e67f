#include "pagesnoop/perf/event.h"

#include "pagesnoop/base/cursor.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>

static perf_open_function *open_function = perf_open_syscall;

enum {
    ALL_FEATURES = (1 << PERF_FEATURE_COUNT) - 1,
    NOT_PROBED = -1,
};
static _Atomic int known_features = NOT_PROBED;

int perf_open_syscall(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
                      unsigned long flags)
{
    struct perf_event_attr copy = *attr; // on E2BIG the kernel writes its own size back
    return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, group_fd, flags);
}

void perf_replace_open(perf_open_function *replacement)
{
    open_function = replacement ? replacement : perf_open_syscall;
    known_features = NOT_PROBED;
}

int perf_open(const struct perf_event_attr *attr, const struct perf_target *where, int group_fd)
{
    if (where->scope == SCOPE_CGROUP)
        return open_function(attr, where->cgroup_fd, where->cpu, group_fd,
                             PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
    return open_function(attr, where->scope == SCOPE_TASK ? where->tid : -1, where->cpu, group_fd,
                         PERF_FLAG_FD_CLOEXEC);
}

static bool kernel_refuses(int features)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof(attr),
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = 1,
                                   .exclude_kernel = 1};
    if (features & 1 << PERF_FEATURE_LOST_COUNT)
        attr.read_format |= PERF_FORMAT_LOST;
    if (features & 1 << PERF_FEATURE_CGROUP)
        attr.sample_type |= PERF_SAMPLE_CGROUP;
    if (features & 1 << PERF_FEATURE_PAGE_SIZE)
        attr.sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
    if (features & 1 << PERF_FEATURE_INHERIT_THREAD)
        attr.inherit = attr.inherit_thread = 1;
    AUTO_CLOSE int fd = perf_open(&attr, &(struct perf_target){.scope = SCOPE_TASK, .cpu = -1}, -1);
    return fd < 0 && errno == EINVAL;
}

static int probe_features(void)
{
    if (!kernel_refuses(ALL_FEATURES))
        return ALL_FEATURES;
    int features = 0;
    for (int feature = 0; feature < PERF_FEATURE_COUNT; feature++)
        if (!kernel_refuses(1 << feature))
            features |= 1 << feature;
    return features;
}

bool perf_has(enum perf_feature feature)
{
    if (known_features == NOT_PROBED)
        known_features = probe_features();
    return known_features >> feature & 1;
}

void perf_attr_init(struct perf_event_attr *attr, enum perf_scope scope)
{
    *attr = (struct perf_event_attr){
        .size = sizeof(*attr),
        .sample_type =
            PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        .read_format = perf_has(PERF_FEATURE_LOST_COUNT) ? PERF_FORMAT_LOST : 0,
        .disabled = 1,
        .inherit = scope == SCOPE_TASK,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    if (perf_has(PERF_FEATURE_CGROUP))
        attr->sample_type |= PERF_SAMPLE_CGROUP;
}

void perf_attr_init_idle(struct perf_event_attr *attr)
{
    perf_attr_init(attr, SCOPE_TASK);
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_DUMMY;
    attr->inherit = 0;
}

void perf_attr_init_sideband(struct perf_event_attr *attr, enum perf_scope scope)
{
    perf_attr_init(attr, scope);
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_DUMMY;
    attr->sample_period = 1;
    attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
    perf_attr_add_sideband(attr);
}

void perf_attr_add_sideband(struct perf_event_attr *attr)
{
    // mmap2 only picks the format; the other two switch the records on.
    attr->mmap = attr->mmap_data = attr->mmap2 = 1;
    attr->comm = attr->comm_exec = attr->task = 1;
    attr->cgroup = perf_has(PERF_FEATURE_CGROUP);
}

bool perf_read(int fd, uint64_t read_format, struct perf_count *count)
{
    uint64_t words[5];
    ssize_t size = read_format & PERF_FORMAT_GROUP ? -1 : read(fd, words, sizeof(words));
    if (size <= 0)
        return false;
    struct cursor in = cursor_over(words, (size_t)size);
    *count = (struct perf_count){.value = cursor_u64(&in)};
    if (read_format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        count->time_enabled = cursor_u64(&in);
    if (read_format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        count->time_running = cursor_u64(&in);
    if (read_format & PERF_FORMAT_ID)
        cursor_u64(&in);
    if (read_format & PERF_FORMAT_LOST)
        count->lost = optional_of(cursor_u64(&in));
    return !in.failed;
}
