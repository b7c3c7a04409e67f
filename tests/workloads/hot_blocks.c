// A region in which 64 scattered blocks take 95% of the loads, beside a decoy block that takes more
// time than any of them, all on one page.
//
//   hot_blocks [MIB [huge | overwriting]]
//
// With "overwriting", 32 blocks are hot, and each load overwrites the register of its address.
// Prints "region START END", "hot ADDRESS" for each hot block, "decoy ADDRESS" and "ready"; then
// "rate LOADS", per second of their CPU time and without the decoy's, until it is killed.
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

enum {
    BLOCK = 2 << 20,
    HOT_BLOCKS = 64,
    LOADS_PER_ROUND = 20000
};

#define DECOY_TIME 0.07 // for each second of the other loads

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 24;
}

// Loads into a register of its own, so that the address can be recovered afterwards.
static inline uint64_t load(const char *address)
{
#ifdef __x86_64__
    uint64_t value;
    __asm__ volatile("movq (%1), %0" : "=&r"(value) : "r"(address) : "memory");
    return value;
#else
    return *(const volatile uint64_t *)(const void *)address;
#endif
}

// Loads from the address plus `value`, and leaves no register from which that sum follows.
static inline uint64_t load_over(const char *address, uint64_t value)
{
#ifdef __x86_64__
    __asm__ volatile("addq %1, %0\n\tmovq (%0), %0" : "+&r"(value) : "r"(address) : "memory", "cc");
    return value;
#else
    return load(address + value);
#endif
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Memory holds zeros: adding each value to the next address makes the loads wait for each other.
__attribute__((always_inline)) static inline _Noreturn void
run(char *region, size_t blocks, char *const *hot, const char *decoy, bool overwriting)
{
    size_t hot_count = overwriting ? HOT_BLOCKS / 2 : HOT_BLOCKS;
    uint64_t state = 1;
    uint64_t value = 0;
    double decoy_loads = LOADS_PER_ROUND;
    for (;;) {
        double loads = 0;
        double seconds = 0;
        while (seconds < 1) {
            double began = cpu_seconds();
            for (int i = 0; i < LOADS_PER_ROUND; i++) {
                uint64_t choice = next_random(&state);
                char *block = i % 20 ? hot[choice % hot_count] : region + choice % blocks * BLOCK;
                char *cell = block + (next_random(&state) % BLOCK & ~7U);
                value = overwriting ? load_over(cell, value) : load(cell + value);
            }
            double between = cpu_seconds();
            for (long i = (long)decoy_loads; i > 0; i--)
                value = load(decoy + value);
            double decoy_round = cpu_seconds() - between;
            decoy_loads *= decoy_round < DECOY_TIME * (between - began) ? 1.1 : 0.9;
            seconds += between - began;
            loads += LOADS_PER_ROUND;
        }
        printf("rate %.0f\n", loads / seconds);
    }
}

int main(int argc, char **argv)
{
    size_t size = (argc > 1 ? strtoul(argv[1], NULL, 10) : 2048) << 20;
    int huge = argc > 2 && !strcmp(argv[2], "huge");
    bool overwriting = argc > 2 && !strcmp(argv[2], "overwriting");
    size_t hot_count = overwriting ? HOT_BLOCKS / 2 : HOT_BLOCKS;
    size_t blocks = size / BLOCK;
    char *reserved = mmap(NULL, size + 2 * BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (blocks < 2 * HOT_BLOCKS || reserved == MAP_FAILED)
        return 1;
    char *region = reserved + BLOCK - (uintptr_t)reserved % BLOCK;
    if (mprotect(region, size, PROT_READ | PROT_WRITE) ||
        (huge && madvise(region, size, MADV_HUGEPAGE)))
        return 1;

    // Base pages in any THP mode, yet nothing forbids a collapse afterwards.
    prctl(PR_SET_THP_DISABLE, !huge, 0, 0, 0);
    memset(region, 0, size);
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);

    setlinebuf(stdout);
    printf("region %p %p\n", (void *)region, (void *)(region + size));
    char *hot[HOT_BLOCKS];
    size_t stride = blocks / hot_count;
    uint64_t state = 7;
    for (size_t i = 0; i < hot_count; i++) {
        hot[i] = region + (i * stride + 1 + next_random(&state) % (stride - 1)) * BLOCK;
        printf("hot %p\n", (void *)hot[i]);
    }
    char *decoy = region + hot_count / 2 * stride * BLOCK;
    printf("decoy %p\nready\n", (void *)decoy);
    if (overwriting)
        run(region, blocks, hot, decoy, true);
    run(region, blocks, hot, decoy, false);
}
