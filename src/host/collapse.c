#include "pagesnoop/host/collapse.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/host/pagemap.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum {
    ATTEMPTS = 4,
    RETRY_MICROSECONDS = 2000,
    RESERVE_DIVISOR = 20 // this part of a cgroup's limit is left to the process
};

// Returns 0 or an errno.
static int advise_collapse(int pidfd, uint64_t address, uint64_t size)
{
    struct iovec range = {(void *)(uintptr_t)address, size};
    return syscall(SYS_process_madvise, pidfd, &range, 1, MADV_COLLAPSE, 0) < 0 ? errno : 0;
}

static struct error *explain(pid_t pid, int errnum)
{
    struct error *error = error_errno(errnum, "cannot collapse pages of process %d", pid);
    if (errnum == EPERM)
        return error_hint(error, "that takes CAP_SYS_NICE, even for your own process: run as root\n"
                                 "--dry-run and pagesnoop advise work without it");
    if (errnum == EACCES)
        return error_hint(error, "that takes CAP_SYS_NICE, and CAP_SYS_PTRACE for a process of "
                                 "another user: run as root");
    if (errnum == ENOSYS || errnum == EINVAL)
        return error_hint(error, "this kernel lacks MADV_COLLAPSE (Linux 6.1) or transparent huge "
                                 "pages\npagesnoop advise gives the fixes that work by a restart");
    return error;
}

struct error *collapser_init(struct collapser *collapser, pid_t pid)
{
    *collapser = (struct collapser){.pid = pid, .pagemap = -1};
    collapser->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    // An empty range passes every check of support and permission, and touches nothing.
    int errnum = collapser->pidfd < 0 ? errno : advise_collapse(collapser->pidfd, 0, 0);
    if (errnum)
        return explain(pid, errnum);
    collapser->pagemap = pagemap_open(pid);
    if (collapser->pagemap < 0)
        return explain(pid, errno);
    mounts_read(0, &collapser->mounts);
    return NULL;
}

void collapser_deinit(struct collapser *collapser)
{
    close_fd(&collapser->pidfd);
    close_fd(&collapser->pagemap);
    mounts_deinit(&collapser->mounts);
}

static bool keep_run(const struct page_run *run, void *kept)
{
    *(struct page_run *)kept = *run;
    return false;
}

static bool is_huge(const struct collapser *collapser, uint64_t address)
{
    struct page_run run = {0};
    pagemap_walk(collapser->pagemap, address, address + machine_base_page_size(), 0, keep_run,
                 &run);
    return run.huge && !run.zero;
}

// The huge page is charged before the base pages are freed, so even a full block needs room.
static bool has_room(const struct collapser *collapser)
{
    AUTO(memory_limits_deinit) struct memory_limits limits = {0};
    memory_limits_read(&collapser->mounts, collapser->pid, &limits);
    uint64_t reserve = limits.limit.value / RESERVE_DIVISOR;
    return !limits.limit.known ||
           limits.used.value + machine_pmd_size() + reserve <= limits.limit.value;
}

static bool is_mapped(const struct collapser *collapser, uint64_t address)
{
    struct page_run run = {0};
    pagemap_walk(collapser->pagemap, address, address + machine_pmd_size(), 1, keep_run, &run);
    return run.end;
}

enum outcome collapse_block(const struct collapser *collapser, uint64_t address)
{
    if (is_huge(collapser, address))
        return OUTCOME_ALREADY_HUGE;
    if (!has_room(collapser))
        return OUTCOME_MEMORY_LIMIT;
    int errnum = advise_collapse(collapser->pidfd, address, machine_pmd_size());
    for (int attempt = 1; errnum == EAGAIN && attempt < ATTEMPTS; attempt++) {
        usleep(RETRY_MICROSECONDS);
        errnum = advise_collapse(collapser->pidfd, address, machine_pmd_size());
    }
    switch (errnum) {
    case 0:
        if (!pagemap_can_scan())
            return OUTCOME_UNVERIFIED;
        return is_huge(collapser, address) ? OUTCOME_PROMOTED : OUTCOME_NOT_HUGE;
    case ENOMEM: // also the answer for a range that is not mapped
        return is_mapped(collapser, address) ? OUTCOME_NO_HUGE_PAGE : OUTCOME_GONE;
    case EBUSY:
        return OUTCOME_MEMORY_LIMIT;
    case EAGAIN:
        return OUTCOME_BUSY;
    case ESRCH:
        return OUTCOME_GONE;
    case EPERM:
    case EACCES:
        return OUTCOME_DENIED;
    default:
        return OUTCOME_REFUSED;
    }
}
