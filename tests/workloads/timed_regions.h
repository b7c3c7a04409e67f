// For workloads that run one kernel at a time, each on its own region, and time themselves.
//
// They print "ready" on standard error, wait for a line on standard input, run, print each region's
// share of their CPU time as CSV, close standard output and wait to be killed. So a recording can
// leave out the set-up, and look up page sizes to the end.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KERNEL __attribute__((noinline))

enum {
    REGION_BITS = 23,
    REGION_WORDS = 1 << REGION_BITS,
    REGION_BYTES = REGION_WORDS * 8, // larger than the caches
    STEPS = 1 << 14,                 // in one call of a kernel
};

// A kernel is handed what it returned last time; at first that is 0.
typedef uint64_t kernel_function(uint64_t *words, uint64_t state);

struct phase {
    const char *name;
    uint64_t *region;
    kernel_function *kernel;
    double planned, spent; // seconds
    uint64_t state;
};

static inline void die(const char *what)
{
    perror(what);
    exit(1);
}

// `pages` is 4k for base pages, thp, or a hugetlb size: 64k, 2m, 32m or 1g. The holes on both sides
// keep the kernel from merging regions.
static inline uint64_t *map_region(size_t size, const char *pages)
{
    int hugetlb_bits = !strcmp(pages, "64k")   ? 16
                       : !strcmp(pages, "2m")  ? 21
                       : !strcmp(pages, "32m") ? 25
                       : !strcmp(pages, "1g")  ? 30
                                               : 0;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t alignment = hugetlb_bits ? (size_t)1 << hugetlb_bits : page / 8 * page;
    size = (size + alignment - 1) & -alignment;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *reserved = mmap(NULL, size + 3 * alignment, PROT_NONE, flags, -1, 0);
    if (reserved == MAP_FAILED)
        die("mmap");
    char *start = reserved + alignment + (-(uintptr_t)reserved & (alignment - 1));
    if (hugetlb_bits)
        flags |= MAP_HUGETLB | hugetlb_bits << MAP_HUGE_SHIFT;
    if (mmap(start, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) == MAP_FAILED)
        die(pages);
    if (!hugetlb_bits)
        madvise(start, size, strcmp(pages, "thp") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    return (uint64_t *)(void *)start;
}

// Macros, so that -O0 adds no calls.
#define NEXT_RANDOM(state) ((state)*6364136223846793005U + 1442695040888963407U)
#define RANDOM_INDEX(state) ((state) >> (64 - REGION_BITS))
// Visits every word before it repeats, in an order that prefetchers do not follow.
#define SUCCESSOR(index) (NEXT_RANDOM((uint64_t)(index)) % REGION_WORDS)

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void run_phase(struct phase *phase)
{
    double start = thread_seconds();
    do {
        phase->state = phase->kernel(phase->region, phase->state);
        phase->spent = thread_seconds() - start;
    } while (phase->spent < phase->planned);
}

_Noreturn static inline void run_phases(struct phase *phases, size_t count)
{
    fputs("ready\n", stderr);
    getchar();
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        run_phase(&phases[i]);
        total += phases[i].spent;
    }
    puts("name,start,percent");
    for (size_t i = 0; i < count; i++)
        printf("%s,%p,%.2f\n", phases[i].name, (void *)phases[i].region,
               100 * phases[i].spent / total);
    fclose(stdout);
    for (;;)
        pause();
}
