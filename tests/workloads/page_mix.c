// page_mix NAME HUGE_PERCENT [FILE]: takes the name, prints "ready BASE_START HUGE_START", and then
// for ever spends that share of its CPU time on 8 MiB of transparent huge pages and the rest on
// 16 MiB of base pages. With FILE, which it creates, the base pages are a private mapping of that.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    ALIGNMENT = 2 * MIB,
    BASE_SIZE = 16 * MIB,
    HUGE_SIZE = 8 * MIB,
    STRIDE = 256 << 10,
};

struct region {
    char *start;
    size_t size, next;
    double seconds;
};

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Inaccessible memory on both sides keeps it a mapping of its own.
static struct region map_region(size_t size, int advice, const char *path)
{
    char *room = mmap(NULL, size + 2 * ALIGNMENT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = room + ALIGNMENT - (uintptr_t)room % ALIGNMENT;
    int fd = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
    int flags = MAP_PRIVATE | MAP_FIXED | (path ? 0 : MAP_ANONYMOUS);
    if (room == MAP_FAILED || (path && ftruncate(fd, size)) ||
        mmap(start, size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED) {
        perror("page_mix");
        exit(1);
    }
    (void)madvise(start, size, advice);
    memset(start, 1, size);
    return (struct region){.start = start, .size = size};
}

static void sweep(struct region *region)
{
    char *at = region->start + region->next;
    region->next = (region->next + STRIDE) % region->size;
#ifdef __x86_64__
    // The one access that emulators interrupt in place, so that guests get addresses too.
    size_t count = STRIDE;
    __asm__ volatile("rep stosb" : "+D"(at), "+c"(count) : "a"(1) : "memory");
#else
    memset(at, 1, STRIDE);
#endif
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    prctl(PR_SET_NAME, argv[1]);
    double huge_share = strtod(argv[2], NULL) / 100;
    struct region base = map_region(BASE_SIZE, MADV_NOHUGEPAGE, argv[3]);
    struct region huge = map_region(HUGE_SIZE, MADV_HUGEPAGE, NULL);
    printf("ready %p %p\n", (void *)base.start, (void *)huge.start);
    (void)fflush(stdout);

    // Turns vary in length, so that they do not keep step with the timer. A far longer one was a
    // stall of the virtual CPU, which has no samples, and is not made up for.
    unsigned seed = 1;
    for (double before = cpu_seconds(), spent = 1;;) {
        double total = base.seconds + huge.seconds;
        struct region *behind = huge.seconds < total * huge_share ? &huge : &base;
        for (int left = 11 + rand_r(&seed) % 21; left; left--)
            sweep(behind);
        double now = cpu_seconds();
        double most = 10 * spent + 1e-3;
        spent = now - before < most ? now - before : most;
        behind->seconds += spent;
        before = now;
    }
}
