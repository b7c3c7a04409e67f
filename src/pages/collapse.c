#include "pagesnoop/pages/collapse.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/pages/pagemap.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    ATTEMPTS = 4,
    SPLIT_ATTEMPTS = 400,

    RETRY_MICROSECONDS = 2000,
    RESERVE_DIVISOR = 20 // this part of a cgroup's limit is left to the process
};

static int advise(int pidfd, uint64_t address, uint64_t size, int advice)
{
    struct iovec range = {(void *)(uintptr_t)address, size};
    return syscall(SYS_process_madvise, pidfd, &range, 1, advice, 0) < 0 ? errno : 0;
}

static int advise_collapse(int pidfd, uint64_t address, uint64_t size)
{
    return advise(pidfd, address, size, MADV_COLLAPSE);
}

static struct error *explain(pid_t pid, int errnum)
{
    struct error *error = error_errno(errnum, "cannot collapse pages of process %d", pid);
    if (errnum == ESRCH && !kill(pid, 0)) {
        error_destroy(error);
        return error_hint(error_new("the main thread of process %d has exited, and the kernel "
                                    "collapses pages only through that one",
                                    pid),
                          "pagesnoop advise gives the fixes that work by a restart");
    }
    if (errnum == EPERM)
        return error_hint(
            error, "that takes CAP_SYS_NICE, even for your own process: run as root\n"
                   "pagesnoop advise, promote --dry-run and trial -- COMMAND work without it");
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

static bool has_limit(const struct collapser *collapser)
{
    AUTO(memory_limits_deinit) struct memory_limits limits = {0};
    memory_limits_read(&collapser->mounts, collapser->pid, &limits);
    return limits.limit.known;
}

static bool is_mapped(const struct collapser *collapser, uint64_t address)
{
    struct page_run run = {0};
    pagemap_walk(collapser->pagemap, address, address + machine_pmd_size(), 1, keep_run, &run);
    return run.end;
}

static bool needs_a_write;

static bool is_refused(char *block, uint64_t size)
{
    return madvise(block, size, MADV_COLLAPSE) && errno == EINVAL;
}

static void try_read_only_block(void)
{
    uint64_t size = machine_pmd_size();
    char *room = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return;
    char *block = room + (-(uintptr_t)room & (size - 1));
    // The first touch must get a base page, whatever the THP setting.
    madvise(block, size, MADV_NOHUGEPAGE);
    *(volatile char *)block = 1;
    madvise(block, size, MADV_HUGEPAGE);
    if (!mprotect(block, size, PROT_READ) && is_refused(block, size) &&
        !mprotect(block, size, PROT_READ | PROT_WRITE)) {
        *(volatile char *)block = 2;
        needs_a_write = !is_refused(block, size);
    }
    munmap(room, 2 * size);
}

bool collapse_needs_a_write(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_read_only_block);
    return needs_a_write;
}

// The bytes of a block that no other process maps, which rules out the zero page, leaving out pages
// with one of the `excluded` flags. Unknown once the process is gone.
static struct optional exclusive_bytes(const struct collapser *collapser, uint64_t address,
                                       uint64_t excluded)
{
    const uint64_t wanted = PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE;
    size_t count = machine_pmd_size() / machine_base_page_size(), pages = 0;
    AUTO_FREE uint64_t *entries = xcalloc(count, sizeof(*entries));
    if (!pagemap_read(collapser->pagemap, address, entries, count))
        return (struct optional){0};
    for (size_t i = 0; i < count; i++)
        pages += (entries[i] & (wanted | excluded)) == wanted;
    return optional_of(pages * machine_base_page_size());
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
    case EBUSY: // also the answer for a hole that userfaultfd must fill
        return has_limit(collapser) ? OUTCOME_MEMORY_LIMIT : OUTCOME_REFUSED;
    case EAGAIN:
        return OUTCOME_BUSY;
    case EINVAL:
        return exclusive_bytes(collapser, address, PAGEMAP_FILE).value && collapse_needs_a_write()
                   ? OUTCOME_WRITE_PROTECTED
                   : OUTCOME_REFUSED;
    case ESRCH:
        return OUTCOME_GONE;
    case EPERM:
    case EACCES:
        return OUTCOME_DENIED;
    default:
        return OUTCOME_REFUSED;
    }
}

static bool add_run(const struct page_run *run, void *context)
{
    struct block_look *look = context;
    look->is_huge |= run->huge && !run->zero;
    look->resident += run->zero ? 0 : run->end - run->start;
    return true;
}

struct block_look look_at_block(const struct collapser *collapser, uint64_t address)
{
    struct block_look look = {0};
    uint64_t entry = 0;
    look.is_gone =
        !pagemap_read(collapser->pagemap, address, &entry, 1) ||
        !pagemap_walk(collapser->pagemap, address, address + machine_pmd_size(), 0, add_run, &look);
    return look;
}

// To age a part of a huge page, the kernel must split it. A file's page is unmapped first, and
// stays whole if the process faults on it meanwhile. That shows only once it is mapped again.
bool split_block(const struct collapser *collapser, uint64_t address)
{
    uint64_t entry = 0;
    bool is_file = pagemap_read(collapser->pagemap, address, &entry, 1) && entry & PAGEMAP_FILE;
    for (int attempt = 0; attempt < (is_file ? SPLIT_ATTEMPTS : 1); attempt++) {
        char byte;
        struct iovec here = {&byte, 1}, there = {(void *)(uintptr_t)address, 1};
        if (attempt)
            usleep(RETRY_MICROSECONDS / 10);
        advise(collapser->pidfd, address, machine_base_page_size(), MADV_COLD);
        if (is_file && process_vm_readv(collapser->pid, &here, 1, &there, 1, 0) != 1)
            return false;
        if (!look_at_block(collapser, address).is_huge)
            return true;
    }
    return false;
}

// The zero page is not exclusive either. Where it cannot be told apart, it counts as shared.
bool block_is_shared(const struct collapser *collapser, uint64_t address)
{
    uint64_t resident = look_at_block(collapser, address).resident;
    struct optional own = exclusive_bytes(collapser, address, 0);
    // The process runs on, so a page that is freed between the two looks must not count.
    return own.known && own.value < min_u64(resident, look_at_block(collapser, address).resident);
}
