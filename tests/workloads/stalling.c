// stalling HABIT COUNT
// Takes page faults, and times them by its own clock. It names its region, waits for a line or the
// end of its input, and at the end prints "ADDRESS SECONDS" for each fault.
//   huge, base: touches so many pages for the first time.
//   forked: writes to so many huge pages that it shares with a child.
//   again: faults on one page so often, and after every thousand sleeps for 20 ms.
//   refused: so many accesses end in SIGSEGV, whose handler sleeps and then allows them.
#include "touching.h"

#include <poll.h>
#include <signal.h>

static char *memory;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static double timed_write(char *place)
{
    double start = now();
    *(volatile char *)place = 1;
    return now() - start;
}

static void allow_access(int signal)
{
    (void)signal;
    poll(NULL, 0, 20);
    mprotect(memory, PAGE, PROT_READ | PROT_WRITE); // NOLINT(bugprone-signal-handler)
}

// The child lives as long as its parent.
static void share_with_child(void)
{
    int ends[2];
    check(!pipe(ends), "pipe");
    if (fork())
        return;
    close(ends[1]);
    _exit((int)read(ends[0], ends, 1));
}

int main(int argc, char **argv)
{
    check(argc == 3, "usage");
    const char *habit = argv[1];
    size_t count = strtoul(argv[2], NULL, 10);
    bool is_forked = !strcmp(habit, "forked"), is_huge = is_forked || !strcmp(habit, "huge");
    bool is_refused = !strcmp(habit, "refused");
    size_t step = is_huge ? BLOCK : !strcmp(habit, "base") ? PAGE : 0, size = count * step ?: PAGE;
    memory = map_advised(free_place(size), size, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    double *times = (double *)map_small_pages(count * sizeof(*times));
    memset(times, 0, count * sizeof(*times));
    if (is_forked) {
        touch(memory, size);
        share_with_child();
    }
    signal(SIGSEGV, allow_access);
    announce("region", memory, size);
    wait_for_release();
    for (size_t i = 0; i < count; i++) {
        if (!step)
            madvise(memory, PAGE, MADV_DONTNEED);
        if (is_refused)
            mprotect(memory, PAGE, PROT_NONE);
        times[i] = timed_write(memory + i * step);
        if (!step && i % 1000 == 999)
            usleep(20000);
    }
    for (size_t i = 0; i < count; i++)
        printf("%p %.9f\n", (void *)(memory + i * step), times[i]);
    return 0;
}
