#include "pagesnoop/cli/doctor_workload.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

// Far more than the L2 cache, so that nearly every read passes PEBS's latency floor.
#define REGION_SIZE (32 * MIB)
#define READING_TIME (2 * SECOND)
#define READS_PER_TURN UINT64_C(500000)
// A sanitizer's own accesses would take a share of the samples.
#define UNINSTRUMENTED __attribute__((noinline, no_sanitize("address", "undefined")))

static const struct {
    const char *name;
    unsigned turns;
    int advice;
} layout[WORKLOAD_REGIONS] = {
    {"hot", 6, MADV_NOHUGEPAGE},
    {"warm", 3, MADV_HUGEPAGE},
    {"cool", 1, MADV_NOHUGEPAGE},
};

static uint64_t own_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

UNINSTRUMENTED static void write_pages(volatile char *memory, size_t page_size)
{
    for (size_t offset = 0; offset < REGION_SIZE; offset += page_size)
        memory[offset] = 1;
}

UNINSTRUMENTED static void read_randomly(const volatile uint64_t *words, uint64_t count,
                                         uint64_t state)
{
    while (count--) {
        state = state * UINT64_C(6364136223846793005) + 1;
        (void)words[(state >> 32) % (REGION_SIZE / sizeof(*words))];
    }
}

static bool map_regions(struct workload_region *regions)
{
    // Every other slot stays inaccessible, which keeps the mappings apart.
    char *arena = mmap(NULL, (2 * WORKLOAD_REGIONS + 1) * REGION_SIZE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; arena != MAP_FAILED && i < WORKLOAD_REGIONS; i++) {
        regions[i].start = align_up((uintptr_t)arena, REGION_SIZE) + 2 * i * REGION_SIZE;
        regions[i].size = REGION_SIZE;
        if (mprotect((void *)regions[i].start, REGION_SIZE, PROT_READ | PROT_WRITE))
            return false;
        madvise((void *)regions[i].start, REGION_SIZE, layout[i].advice);
    }
    return arena != MAP_FAILED;
}

static void touch_regions(struct workload_region *regions)
{
    uint64_t base = machine_base_page_size();
    uint64_t huge = machine_pmd_size();
    for (size_t i = 0; i < WORKLOAD_REGIONS; i++) {
        uint64_t before = own_faults();
        write_pages((char *)regions[i].start, base);
        regions[i].faults = own_faults() - before;
        // One block of base pages would take hundreds of faults; a few come from code and stack.
        if (layout[i].advice == MADV_NOHUGEPAGE)
            regions[i].page_size = base;
        else if (huge <= REGION_SIZE && regions[i].faults < REGION_SIZE / huge + 2)
            regions[i].page_size = huge;
    }
}

static void read_regions(struct workload_region *regions)
{
    uint64_t now = clock_read(CLOCK_THREAD_CPUTIME_ID);
    for (uint64_t end = now + READING_TIME; now < end;) {
        for (size_t i = 0; i < WORKLOAD_REGIONS; i++) {
            uint64_t before = now;
            read_randomly((uint64_t *)regions[i].start, layout[i].turns * READS_PER_TURN, now);
            now = clock_read(CLOCK_THREAD_CPUTIME_ID);
            regions[i].reads += layout[i].turns * READS_PER_TURN;
            regions[i].cpu_time += now - before;
        }
    }
}

// Both sides speak by sending the regions as they know them.
static bool tell(int socket, const struct workload_region *regions)
{
    size_t size = WORKLOAD_REGIONS * sizeof(*regions);
    return send(socket, regions, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool hear(int socket, struct workload_region *regions)
{
    size_t size = WORKLOAD_REGIONS * sizeof(*regions);
    return TEMP_FAILURE_RETRY(recv(socket, regions, size, MSG_WAITALL)) == (ssize_t)size;
}

static void serve(int socket, struct workload_region *regions, enum workload_job job)
{
    if (!map_regions(regions))
        return;
    if (job == JOB_RANDOM_READS)
        touch_regions(regions);
    if (!tell(socket, regions) || !hear(socket, regions))
        return;
    if (job == JOB_RANDOM_READS)
        read_regions(regions);
    else
        touch_regions(regions);
    if (tell(socket, regions))
        hear(socket, regions); // until the parent hangs up
}

static struct error *ended_early(void)
{
    return error_hint(error_new("the workload ended early"), "it needs 100M of free memory");
}

struct error *workload_init(struct workload *workload, enum workload_job job)
{
    int sockets[2];
    *workload = (struct workload){.socket = -1};
    for (size_t i = 0; i < WORKLOAD_REGIONS; i++)
        workload->regions[i].name = layout[i].name;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
        return error_errno(errno, "cannot start the workload");
    workload->pid = fork();
    int errnum = errno;
    if (!workload->pid) {
        close(sockets[0]);
        serve(sockets[1], workload->regions, job);
        _exit(0);
    }
    close(sockets[1]);
    workload->socket = sockets[0];
    if (workload->pid < 0)
        return error_errno(errnum, "cannot start the workload");
    return hear(workload->socket, workload->regions) ? NULL : ended_early();
}

struct error *workload_run(struct workload *workload)
{
    return tell(workload->socket, workload->regions) && hear(workload->socket, workload->regions)
               ? NULL
               : ended_early();
}

void workload_deinit(struct workload *workload)
{
    close_fd(&workload->socket);
    if (workload->pid > 0)
        waitpid(workload->pid, NULL, 0);
}
