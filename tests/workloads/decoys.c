// decoys CASE MILLISECONDS
// Spends its time elsewhere than on a decoy region that a careless profiler would blame. The row
// "busy" names the region that does cost time, if any. See timed_regions.h for the protocol.
#include "timed_regions.h"

#include <math.h>

enum {
    DECOY_WORDS = 512 // stays in the first-level cache
};

static uint64_t *decoy;
static uint64_t *decoy_alias; // for writing, which takes real time that is not the decoy's

// Loads pointers into the decoy, and never follows one.
KERNEL static uint64_t unfollowed(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS; i++) {
        state = NEXT_RANDOM(state);
        void **link = (void **)&words[RANDOM_INDEX(state)];
#ifdef __x86_64__
        // The load destroys its address, and leaves a pointer into the decoy in its place.
        __asm__("mov (%0), %0" : "+r"(link));
#elif defined(__aarch64__)
        // The same with an address that comes from memory, so that only a probe can see it.
        void **slot = link;
        __asm__("ldr %0, %1; ldr %0, [%0]" : "=&r"(link) : "m"(slot));
#else
        link = *link;
#endif
        state ^= (uintptr_t)link;
    }
    return state;
}

// One load serves both halves of a chain that alternates between cold memory and the decoy.
KERNEL static uint64_t alternating(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS / DECOY_WORDS; i++) {
        for (size_t j = 0; j < DECOY_WORDS; j++) {
            state = NEXT_RANDOM(state);
            decoy_alias[j] = (uintptr_t)&words[RANDOM_INDEX(state) / DECOY_WORDS * DECOY_WORDS + j];
        }
        __asm__ volatile("" : : : "memory");
        void **link = (void **)decoy;
        while (link)
            link = *link;
        __asm__ volatile("" : : "r"(link) : "memory");
    }
    return state;
}

KERNEL static uint64_t after_sqrt(uint64_t *words, uint64_t state)
{
    (void)words;
    const volatile uint64_t *cached = decoy;
    double root = (double)(state % 1000);
    for (int i = 0; i < 8 * STEPS; i++) {
        root += 2;
#ifdef __x86_64__
        __asm__ volatile("sqrtsd %0, %0" : "+x"(root));
#else
        root = sqrt(root);
#endif
        state += *cached;
    }
    return state + (uint64_t)root;
}

typedef uint64_t callee(uint64_t state);

// Asking for the frame makes these begin with a push, as most functions do.
#define CALLEE(name, addend)                                      \
    KERNEL static uint64_t name(uint64_t state)                   \
    {                                                             \
        __asm__ volatile("" : : "r"(__builtin_frame_address(0))); \
        return NEXT_RANDOM(state) + (addend);                     \
    }
CALLEE(first_callee, 2)
CALLEE(second_callee, 4)

KERNEL static uint64_t cold_calls(uint64_t *words, uint64_t state)
{
    callee **table = (callee **)words;
    for (int i = 0; i < STEPS; i++)
        state = table[RANDOM_INDEX(state)](state);
    return state;
}

static uint64_t word_for(kernel_function *kernel, size_t index)
{
    size_t next = index % DECOY_WORDS + 1;
    if (kernel == cold_calls)
        return (uintptr_t)(NEXT_RANDOM(index * index) >> 63 ? first_callee : second_callee);
    return next < DECOY_WORDS ? (uintptr_t)&decoy[next] : 0;
}

// Its share shows that the recording had addresses to give.
KERNEL static uint64_t control(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS; i++) {
        state = NEXT_RANDOM(state);
        state += words[RANDOM_INDEX(state)]++ & 1;
    }
    return state;
}

static uint64_t *map_shared(int fd)
{
    size_t size = DECOY_WORDS * sizeof(uint64_t);
    void *region = map_region(size, "4k");
    if (ftruncate(fd, (off_t)size) ||
        mmap(region, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != region)
        die("memfd");
    return region;
}

static uint64_t idle(uint64_t *words, uint64_t state)
{
    (void)words;
    return state;
}

int main(int argc, char **argv)
{
    const char *name = argc == 3 ? argv[1] : "";
    kernel_function *kernel = !strcmp(name, "unfollowed")    ? unfollowed
                              : !strcmp(name, "alternating") ? alternating
                              : !strcmp(name, "sqrt")        ? after_sqrt
                              : !strcmp(name, "calls")       ? cold_calls
                                                             : NULL;
    if (!kernel) {
        fputs("usage: decoys unfollowed|alternating|sqrt|calls MILLISECONDS\n", stderr);
        return 2;
    }
    int fd = memfd_create("decoy", 0);
    decoy = map_shared(fd);
    decoy_alias = map_shared(fd);
    for (size_t i = 0; i < DECOY_WORDS; i++)
        decoy[i] = (uintptr_t)&decoy[i];
    uint64_t *words = map_region(REGION_BYTES, "4k");
    for (size_t i = 0; i < REGION_WORDS; i++)
        words[i] = word_for(kernel, i);

    struct phase phases[] = {
        {.name = "busy",
         .region = words,
         .kernel = kernel,
         .planned = strtod(argv[2], NULL) / 1000},
        {.name = "decoy", .region = decoy, .kernel = idle},
        {.name = "control",
         .region = memset(map_region(REGION_BYTES, "4k"), 1, REGION_BYTES),
         .kernel = control,
         .planned = strtod(argv[2], NULL) / 4000},
    };
    run_phases(phases, 3);
}
