// Reads three global arrays for known shares of its time, each from its own function and line.
//
//   globals SECONDS [RELEASE]
//
// Prints VARIABLE FUNCTION LINE PERCENT for each array. Before that, touch_pages faults each page
// of the arrays and of `initialised` once. With RELEASE it stays until that file exists. It also
// builds as a library, whose entry is run_globals.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))
#define PAGE_ALIGNED __attribute__((aligned(4096)))

enum {
    WORDS = 2 << 20, // 16 MiB
    READS = 20000,
    ROUNDS = 10,
};

PAGE_ALIGNED uint64_t hash_table[WORDS];
PAGE_ALIGNED uint64_t row_cache[WORDS];
PAGE_ALIGNED static uint64_t free_list[WORDS];
PAGE_ALIGNED uint64_t initialised[WORDS / 64] = {1};

static uint64_t seed = 1;

// Each read waits for the one before. Returns the line that it was written on.
#define READ_RANDOMLY(array)                         \
    uint64_t key = seed, sum = 0;                    \
    for (int i = 0; i < READS; i++) {                \
        key = key * 6364136223846793005 + (sum | 1); \
        sum += (array)[(key >> 32) % WORDS];         \
    }                                                \
    seed = key;                                      \
    return __LINE__

NOT_INLINED static int lookup(void)
{
    READ_RANDOMLY(hash_table);
}

NOT_INLINED static int scan_rows(void)
{
    READ_RANDOMLY(row_cache);
}

NOT_INLINED static int allocate(void)
{
    READ_RANDOMLY(free_list);
}

NOT_INLINED static void touch_pages(volatile uint64_t *array, size_t words)
{
    for (size_t i = 0; i < words; i += 4096 / sizeof(*array))
        array[i] = i; // the line that faults
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct part {
    const char *variable, *function;
    int (*run)(void);
    double share, spent;
    int line;
} parts[] = {
    {"hash_table", "lookup", lookup, .share = 0.6},
    {"row_cache", "scan_rows", scan_rows, .share = 0.3},
    {"free_list", "allocate", allocate, .share = 0.1},
};

static double run_part(struct part *part, double seconds)
{
    double start = cpu_seconds(), spent = 0;
    while (spent < seconds) {
        part->line = part->run();
        spent = cpu_seconds() - start;
    }
    part->spent += spent;
    return spent;
}

int run_globals(int argc, char **argv);

int run_globals(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    touch_pages(hash_table, WORDS);
    touch_pages(row_cache, WORDS);
    touch_pages(free_list, WORDS);
    touch_pages(initialised, WORDS / 64);

    double seconds = strtod(argv[1], NULL), total = 0;
    for (int turn = 0; turn < 3 * ROUNDS; turn++)
        total += run_part(&parts[turn % 3], parts[turn % 3].share * seconds / ROUNDS);
    for (struct part *part = parts; total > 0 && part < parts + 3; part++)
        printf("%s %s globals.c:%d %.2f\n", part->variable, part->function, part->line,
               100 * part->spent / total);
    fflush(stdout);
    alarm(120); // in case the test has gone
    while (argc > 2 && access(argv[2], F_OK))
        usleep(10000);
    return 0;
}

#ifndef LIBRARY
int main(int argc, char **argv)
{
    return run_globals(argc, argv);
}
#endif
