#include "pagesnoop/perf/breakpoint.h"

#include "pagesnoop/base/cleanup.h"

#include <sys/ioctl.h>

bool breakpoint_init(struct breakpoint *breakpoint, const struct perf_event_attr *attr, pid_t tid,
                     uint64_t ip, unsigned hits)
{
    struct perf_event_attr own = *attr;
    own.bp_addr = ip;
    // A ring of its own, because one that is shared ties an event to a CPU.
    AUTO_CLOSE int fd =
        perf_open(&own, &(struct perf_target){.scope = SCOPE_TASK, .tid = tid, .cpu = -1}, -1);
    if (fd < 0)
        return false;
    size_t words =
        2 + __builtin_popcountll(own.sample_type) + __builtin_popcountll(own.sample_regs_user);
    size_t pages = hits * words * sizeof(uint64_t) / (size_t)sysconf(_SC_PAGESIZE) + 1;
    AUTO_ERROR struct error *error =
        ring_map(&breakpoint->ring, fd, (size_t)1 << log2_u64(2 * pages - 1));
    if (error)
        return false;
    breakpoint->fd = take_fd(&fd);
    if (!ioctl(breakpoint->fd, PERF_EVENT_IOC_REFRESH, hits))
        return true;
    breakpoint_deinit(breakpoint);
    return false;
}

void breakpoint_deinit(struct breakpoint *breakpoint)
{
    ring_unmap(&breakpoint->ring);
    close_fd(&breakpoint->fd);
}
