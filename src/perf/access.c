#include "pagesnoop/perf/access.h"

#include "pagesnoop/base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static uint64_t effective_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, data))
        return 0;
    return (uint64_t)data[1].effective << 32 | data[0].effective;
}

// The initial namespace maps all user ids to themselves.
static bool in_user_namespace(void)
{
    AUTO_FREE char *map = file_read(AT_FDCWD, "/proc/self/uid_map", NULL);
    return map && !strstr(map, " 4294967295");
}

void perf_access_read(struct perf_access *access)
{
    int64_t paranoid = 2;
    int64_t rate = 0;
    uint64_t capabilities = effective_capabilities();
    bool has_perf = file_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &paranoid);
    file_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", &rate);
    *access = (struct perf_access){
        .has_perf = has_perf,
        .paranoid = (int)paranoid,
        .max_sample_rate = (uint64_t)rate,
        .cap_perfmon = capabilities >> CAP_PERFMON & 1,
        .cap_sys_admin = capabilities >> CAP_SYS_ADMIN & 1,
        .cap_ipc_lock = capabilities >> CAP_IPC_LOCK & 1,
        .in_user_namespace = in_user_namespace(),
        .seccomp = prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0,
    };
}

bool perf_access_privileged(const struct perf_access *access)
{
    return !access->in_user_namespace && (access->cap_perfmon || access->cap_sys_admin);
}

static struct error *with_errnum(struct error *error, int errnum)
{
    error->errnum = errnum;
    return error;
}

// The highest paranoid level at which anyone may open this event.
static int level_needed(const struct perf_event_attr *attr, const struct perf_target *where)
{
    if (where->scope != SCOPE_TASK)
        return 0;
    return attr->exclude_kernel ? 2 : 1;
}

static struct error *paranoid_error(const struct perf_access *access, int needed, const char *what)
{
    // Debian's kernels add level 3, whose check knows nothing of CAP_PERFMON.
    const char *capability = access->paranoid > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON";
    const char *forbidden = access->paranoid > 2 ? "all perf events"
                            : needed == 0        ? "sampling a whole CPU or cgroup"
                                                 : "events that can see kernel mode";
    struct error *error =
        error_new("no permission to open %s: kernel.perf_event_paranoid is %d, which forbids %s "
                  "without %s",
                  what, access->paranoid, forbidden, capability);
    if (access->in_user_namespace)
        return error_hint(error,
                          "capabilities inside a user namespace do not count: run outside it as "
                          "root, or run `sysctl kernel.perf_event_paranoid=%d` there",
                          needed);
    return error_hint(error,
                      "run as root, grant %s, or run `sudo sysctl kernel.perf_event_paranoid=%d`",
                      capability, needed);
}

static struct error *seccomp_error(const char *what)
{
    return error_hint(
        error_new("no permission to open %s: a seccomp filter forbids perf_event_open", what),
        "allow that system call: `--cap-add PERFMON` does so for Docker, and "
        "`SystemCallFilter=perf_event_open` for a systemd unit");
}

static struct error *permission_error(const struct perf_access *access, int errnum,
                                      const struct perf_event_attr *attr,
                                      const struct perf_target *where, const char *what)
{
    // The kernel's own checks say EACCES; container runtimes' filters say EPERM.
    if (errnum == EPERM && access->seccomp)
        return seccomp_error(what);
    int needed = level_needed(attr, where);
    bool privileged = perf_access_privileged(access);
    bool exempt = privileged && (access->paranoid <= 2 || access->cap_sys_admin);
    if (access->paranoid > needed && !exempt)
        return paranoid_error(access, needed, what);
    if (where->scope == SCOPE_TASK && where->tid && !privileged)
        return error_hint(error_new("no permission to open %s on task %d: it belongs to another "
                                    "user or is not dumpable",
                                    what, where->tid),
                          "run as its user or as root, or grant CAP_PERFMON and CAP_SYS_PTRACE");
    if (access->seccomp)
        return seccomp_error(what);
    return error_hint(error_new("no permission to open %s, although kernel.perf_event_paranoid "
                                "(%d) allows it",
                                what, access->paranoid),
                      "look in the audit log for a denial by SELinux, AppArmor or lockdown");
}

// NULL where the error number says it all.
static const char *cure_for(int errnum, const struct perf_target *where)
{
    bool cgroup = where->scope == SCOPE_CGROUP;
    switch (errnum) {
    case EMFILE:
    case ENFILE:
        return "each thread takes descriptors on every CPU: raise `ulimit -n`, or sample the "
               "target's cgroup with --cgroup";
    case ESRCH:
        return "the task has exited";
    case EBUSY:
        return "another profiler has the hardware to itself: stop it, or pass --source timer";
    case ENODEV:
        return "the CPU is offline, or lacks this event";
    case EBADF:
    case ENOENT:
        return cgroup ? "the cgroup must exist in the hierarchy of the perf_event controller"
                      : "this machine lacks the event: `pagesnoop doctor` lists what it offers";
    case EINVAL:
    case EOPNOTSUPP:
        return cgroup ? "the kernel may lack CONFIG_CGROUP_PERF: name the processes with --pid"
                      : "`pagesnoop doctor` lists what this machine offers";
    default:
        return NULL;
    }
}

struct error *perf_explain_refusal(const struct perf_access *access, int errnum,
                                   const struct perf_event_attr *attr,
                                   const struct perf_target *where, const char *what)
{
    if (errnum == EACCES || errnum == EPERM)
        return with_errnum(permission_error(access, errnum, attr, where, what), errnum);
    if (errnum == ENOSYS && access->has_perf && access->seccomp)
        return with_errnum(seccomp_error(what), errnum);
    if (errnum == ENOSYS)
        return error_hint(error_errno(errnum, "cannot open %s", what),
                          "sampling needs a kernel with CONFIG_PERF_EVENTS; `pagesnoop maps` works "
                          "without");
    if (errnum == EINVAL && attr->freq && access->max_sample_rate &&
        attr->sample_freq > access->max_sample_rate) {
        struct error *error =
            error_new("cannot sample at %" PRIu64 " Hz: kernel.perf_event_max_sample_rate is "
                      "%" PRIu64,
                      (uint64_t)attr->sample_freq, access->max_sample_rate);
        return error_hint(with_errnum(error, errnum), "pass a lower --freq, or raise that sysctl");
    }
    struct error *error = error_errno(errnum, "cannot open %s", what);
    const char *cure = cure_for(errnum, where);
    return cure ? error_hint(error, "%s", cure) : error;
}

struct error *perf_open_error(int errnum, const struct perf_event_attr *attr,
                              const struct perf_target *where, const char *what)
{
    struct perf_access access;
    perf_access_read(&access);
    return perf_explain_refusal(&access, errnum, attr, where, what);
}
