#include "cli/doctor/workload.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

// Far more than the L2 cache, so that nearly every read passes PEBS's latency floor.
#define BUFFER_SIZE (32 * MIB)
#define READING_TIME (2 * SECOND)
#define READS_PER_TURN UINT64_C(500000)
// A sanitizer's own accesses would take a share of the samples.
#define UNINSTRUMENTED __attribute__((noinline, no_sanitize("address", "undefined")))

static const struct {
    const char *name;
    unsigned turns;
    int advice;
} layout[WORKLOAD_BUFFERS] = {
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
    for (size_t offset = 0; offset < BUFFER_SIZE; offset += page_size)
        memory[offset] = 1;
}

UNINSTRUMENTED static void read_randomly(const volatile uint64_t *words, uint64_t count,
                                         uint64_t state)
{
    while (count--) {
        state = state * UINT64_C(6364136223846793005) + 1;
        (void)words[(state >> 32) % (BUFFER_SIZE / sizeof(*words))];
    }
}

static bool map_buffers(struct workload_buffer *buffers)
{
    // Every other slot stays inaccessible, which keeps the mappings apart.
    char *arena = mmap(NULL, (2 * WORKLOAD_BUFFERS + 1) * BUFFER_SIZE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; arena != MAP_FAILED && i < WORKLOAD_BUFFERS; i++) {
        buffers[i].start = align_up((uintptr_t)arena, BUFFER_SIZE) + 2 * i * BUFFER_SIZE;
        buffers[i].size = BUFFER_SIZE;
        if (mprotect((void *)buffers[i].start, BUFFER_SIZE, PROT_READ | PROT_WRITE))
            return false;
        madvise((void *)buffers[i].start, BUFFER_SIZE, layout[i].advice);
    }
    return arena != MAP_FAILED;
}

static void touch_buffers(struct workload_buffer *buffers)
{
    uint64_t base = machine_base_page_size();
    uint64_t huge = machine_pmd_size();
    for (size_t i = 0; i < WORKLOAD_BUFFERS; i++) {
        uint64_t before = own_faults();
        write_pages((char *)buffers[i].start, base);
        buffers[i].faults = own_faults() - before;
        // One block of base pages would take hundreds of faults; a few come from code and stack.
        if (layout[i].advice == MADV_NOHUGEPAGE)
            buffers[i].page_size = base;
        else if (huge <= BUFFER_SIZE && buffers[i].faults < BUFFER_SIZE / huge + 2)
            buffers[i].page_size = huge;
    }
}

static void read_buffers(struct workload_buffer *buffers)
{
    uint64_t now = clock_read(CLOCK_THREAD_CPUTIME_ID);
    for (uint64_t end = now + READING_TIME; now < end;) {
        for (size_t i = 0; i < WORKLOAD_BUFFERS; i++) {
            uint64_t before = now;
            read_randomly((uint64_t *)buffers[i].start, layout[i].turns * READS_PER_TURN, now);
            now = clock_read(CLOCK_THREAD_CPUTIME_ID);
            buffers[i].reads += layout[i].turns * READS_PER_TURN;
            buffers[i].cpu_time += now - before;
        }
    }
}

// Both sides speak by sending the buffers as they know them.
static bool tell(int socket, const struct workload_buffer *buffers)
{
    size_t size = WORKLOAD_BUFFERS * sizeof(*buffers);
    return send(socket, buffers, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool hear(int socket, struct workload_buffer *buffers)
{
    size_t size = WORKLOAD_BUFFERS * sizeof(*buffers);
    return file_read_some(socket, buffers, size) == (ssize_t)size;
}

static void serve(int socket, struct workload_buffer *buffers, enum workload_job job)
{
    if (!map_buffers(buffers))
        return;
    if (job == JOB_RANDOM_READS)
        touch_buffers(buffers);
    if (!tell(socket, buffers) || !hear(socket, buffers))
        return;
    if (job == JOB_RANDOM_READS)
        read_buffers(buffers);
    else
        touch_buffers(buffers);
    if (tell(socket, buffers))
        hear(socket, buffers); // until the parent hangs up
}

static struct error *ended_early(void)
{
    return error_hint(error_new("the workload ended early"), "it needs 100M of free memory");
}

struct error *workload_init(struct workload *workload, enum workload_job job)
{
    int sockets[2];
    *workload = (struct workload){.socket = -1};
    for (size_t i = 0; i < WORKLOAD_BUFFERS; i++)
        workload->buffers[i].name = layout[i].name;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
        return error_errno(errno, "cannot start the workload");
    workload->pid = fork();
    int errnum = errno;
    if (!workload->pid) {
        close(sockets[0]);
        serve(sockets[1], workload->buffers, job);
        _exit(0);
    }
    close(sockets[1]);
    workload->socket = sockets[0];
    if (workload->pid < 0)
        return error_errno(errnum, "cannot start the workload");
    return hear(workload->socket, workload->buffers) ? NULL : ended_early();
}

struct error *workload_run(struct workload *workload)
{
    return tell(workload->socket, workload->buffers) && hear(workload->socket, workload->buffers)
               ? NULL
               : ended_early();
}

void workload_deinit(struct workload *workload)
{
    close_fd(&workload->socket);
    if (workload->pid > 0)
        waitpid(workload->pid, NULL, 0);
}
