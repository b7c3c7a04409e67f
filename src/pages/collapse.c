#include "pagesnoop/pages/collapse.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/host/machine.h"

#include <errno.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    ATTEMPTS = 4,
    SPLIT_ATTEMPTS = 400,
    RETRY_MICROSECONDS = 2000,
    SCATTERED_PAGES = 16,
    MOST_NODES = 1024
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
    return NULL;
}

void collapser_deinit(struct collapser *collapser)
{
    close_fd(&collapser->pidfd);
    close_fd(&collapser->pagemap);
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

// An untouched, aligned block with a mapping of its own.
static char *map_block(void)
{
    uint64_t size = machine_pmd_size();
    char *room = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t head = -(uintptr_t)room & (size - 1);
    munmap(room, head);
    munmap(room + head + size, size - head);
    madvise(room + head, size, MADV_DONTFORK);
    return room + head;
}

void *own_huge_page_create(int node)
{
    char *block = map_block();
    if (!block)
        return NULL;
    if (node >= 0 && node < MOST_NODES) {
        unsigned long nodes[MOST_NODES / LONG_BIT] = {0};
        nodes[node / LONG_BIT] = 1UL << node % LONG_BIT;
        syscall(SYS_mbind, block, machine_pmd_size(), MPOL_PREFERRED, nodes, MOST_NODES, 0);
    }
    *(volatile char *)block = 1;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        if (!madvise(block, machine_pmd_size(), MADV_COLLAPSE))
            return block;
    own_huge_page_destroy(block);
    return NULL;
}

void own_huge_page_destroy(void *page)
{
    if (page)
        munmap(page, machine_pmd_size());
}

static void try_read_only_block(void)
{
    uint64_t size = machine_pmd_size();
    char *block = map_block();
    if (!block)
        return;
    // The first touch must get a base page, whatever the THP setting.
    madvise(block, size, MADV_NOHUGEPAGE);
    *(volatile char *)block = 1;
    madvise(block, size, MADV_HUGEPAGE);
    if (!mprotect(block, size, PROT_READ) && is_refused(block, size) &&
        !mprotect(block, size, PROT_READ | PROT_WRITE)) {
        *(volatile char *)block = 2;
        needs_a_write = !is_refused(block, size);
    }
    munmap(block, size);
}

bool collapse_needs_a_write(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_read_only_block);
    return needs_a_write;
}

// Private pages that no other process maps, which rules out the zero page.
static bool has_own_pages(const struct collapser *collapser, uint64_t address)
{
    const uint64_t wanted = PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE;
    size_t count = machine_pmd_size() / machine_base_page_size();
    AUTO_FREE uint64_t *entries = xcalloc(count, sizeof(*entries));
    if (!pagemap_read(collapser->pagemap, address, entries, count))
        return false;
    for (size_t i = 0; i < count; i++)
        if ((entries[i] & (wanted | PAGEMAP_FILE)) == wanted)
            return true;
    return false;
}

enum outcome collapse_block(const struct collapser *collapser, uint64_t address)
{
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
    case EINVAL:
        return has_own_pages(collapser, address) && collapse_needs_a_write()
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

// To age a part of a huge page, the kernel must split it.
bool split_page(const struct collapser *collapser, uint64_t address)
{
    advise(collapser->pidfd, address, machine_base_page_size(), MADV_COLD);
    return !is_huge(collapser, address);
}

// A file's page is unmapped first, and stays whole if the process faults on it meanwhile. That
// shows only once it is mapped again.
static bool split_file_block(const struct collapser *collapser, uint64_t address)
{
    for (int attempt = 0; attempt < SPLIT_ATTEMPTS; attempt++) {
        char byte;
        struct iovec here = {&byte, 1}, there = {(void *)(uintptr_t)address, 1};
        if (attempt)
            usleep(RETRY_MICROSECONDS / 10);
        split_page(collapser, address);
        if (process_vm_readv(collapser->pid, &here, 1, &there, 1, 0) != 1)
            return false;
        if (!is_huge(collapser, address))
            return true;
    }
    return false;
}

bool split_block(const struct collapser *collapser, uint64_t address)
{
    uint64_t entry = 0;
    if (pagemap_read(collapser->pagemap, address, &entry, 1) && entry & PAGEMAP_FILE)
        return split_file_block(collapser, address);
    if (is_huge(collapser, address))
        return split_page(collapser, address);
    // A write after a fork leaves the huge page whole, but mapped by base pages, and not by all.
    uint64_t step = machine_pmd_size() / SCATTERED_PAGES - machine_base_page_size();
    for (int i = 0; i < SCATTERED_PAGES; i++)
        split_page(collapser, address + i * step);
    return true;
}

static bool frees_zeros;

static void try_split(void)
{
    char *block = own_huge_page_create(-1);
    AUTO_CLOSE int pagemap = pagemap_open(getpid());
    if (!block)
        return;
    for (int attempt = 0; attempt < ATTEMPTS && !frees_zeros; attempt++) {
        madvise(block, machine_base_page_size(), MADV_COLD);
        struct block_look look =
            look_at_block(&(struct collapser){.pagemap = pagemap}, (uintptr_t)block);
        frees_zeros = !look.is_gone && look.resident < machine_pmd_size();
    }
    own_huge_page_destroy(block);
}

bool split_frees_zeros(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_split);
    return frees_zeros;
}
