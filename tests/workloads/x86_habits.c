// x86_habits HABIT MILLISECONDS
// Ways of touching memory that the registers of a timer sample do not show at once. The row "busy"
// is the region that costs the time, and "other" one that must not be blamed for it. See
// timed_regions.h for the protocol. The habit "copy-cost" only prints the percentage of the time of
// "copy" that is its source's.
#include "timed_regions.h"

#define BLOCK ((size_t)2 << 20)

static uint64_t *other;
static _Thread_local uint64_t counter;

// The address comes from memory, so that no earlier instruction gives it away.
#define LOAD_OVER_ADDRESS(address)                                                            \
    ({                                                                                        \
        uint64_t value_;                                                                      \
        const void *slot_ = (address);                                                        \
        __asm__ volatile("mov %1, %0; mov (%0), %0" : "=&r"(value_) : "m"(slot_) : "memory"); \
        value_;                                                                               \
    })

KERNEL static uint64_t overwritten(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS; i++) {
        state = NEXT_RANDOM(state);
        state += LOAD_OVER_ADDRESS(&words[RANDOM_INDEX(state)]) & 2;
    }
    return state;
}

KERNEL static uint64_t one_in_eight(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS; i++) {
        state = NEXT_RANDOM(state);
        const uint64_t *choices[] = {other, &words[RANDOM_INDEX(state)]};
        state += LOAD_OVER_ADDRESS(choices[i % 8 == 0]) & 2;
    }
    return state;
}

static uint64_t follow(uint64_t *words, uint64_t link, uint64_t count)
{
    link = link ? link : (uintptr_t)words;
    __asm__ volatile("0: mov (%0), %0; dec %1; jne 0b"
                     : "+r"(link), "+r"(count)
                     :
                     : "cc", "memory");
    return link;
}

// Seven links in the cached page follow each cold one.
KERNEL static uint64_t cached_runs(uint64_t *words, uint64_t state)
{
    for (size_t i = 0; i < 64; i++)
        __builtin_ia32_clflush(&words[i * 4096]);
    return follow(words, state, 64 * 8);
}

KERNEL static uint64_t chase(uint64_t *words, uint64_t state)
{
    return follow(words, state, STEPS);
}

KERNEL static uint64_t padded(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS; i++) {
        state = NEXT_RANDOM(state);
        __asm__ volatile("0: cmp %0, (%1); jne 1f; pause; jmp 0b; nopl 64(%%rax); 1: lfence"
                         :
                         : "r"(UINT64_MAX), "r"(&words[RANDOM_INDEX(state)])
                         : "cc");
    }
    return state;
}

// The way through the slow path leaves nothing in the registers, and is never taken.
KERNEL static uint64_t join(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS; i++) {
        uint64_t value;
        state = NEXT_RANDOM(state);
        __asm__ volatile(
            "test %1, %1; jne 1f; rdtsc; movq %%xmm0, %0; jmp 2f; 1: mov (%1), %0; 2: lfence"
            : "=&c"(value)
            : "S"(&words[RANDOM_INDEX(state)])
            : "cc", "rax", "rdx");
        state += value & 2;
    }
    return state;
}

// Of the words that a copy may start at; 0 keeps its source in the cache.
static uint64_t copy_starts = ~UINT64_C(8191);

KERNEL static uint64_t copy(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < 100; i++) {
        state = NEXT_RANDOM(state);
        void *to = other, *from = &words[RANDOM_INDEX(state) & copy_starts];
        size_t size = 65536;
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    }
    return state;
}

// The least, since other programs can only add to it.
static double time_copies(uint64_t *words)
{
    double least = 1e9;
    for (uint64_t round = 0, state = 0; round < 200; round++) {
        double start = thread_seconds();
        state = copy(words, state);
        double spent = thread_seconds() - start;
        least = spent < least ? spent : least;
    }
    return least;
}

// With both sides cached, each has half of the time. What a cold source adds is all its own.
static void print_copy_cost(uint64_t *words)
{
    double cold = time_copies(words);
    copy_starts = 0;
    printf("%.1f\n", 100 * (cold - time_copies(words) / 2) / cold);
}

KERNEL static uint64_t thread_local(uint64_t *words, uint64_t state)
{
    (void)words;
    for (int i = 0; i < STEPS; i++)
        __asm__ volatile("lock incq %0" : "+m"(counter));
    return state;
}

static uint64_t idle(uint64_t *words, uint64_t state)
{
    (void)words;
    return state;
}

// The other 31 stay huge. Without the advice, khugepaged would soon undo the split.
static void split_one_block(uint64_t *words)
{
    char *page = (char *)words + BLOCK;
    if (madvise(words, REGION_BYTES, MADV_NOHUGEPAGE) || mprotect(page, 4096, PROT_READ) ||
        mprotect(page, 4096, PROT_READ | PROT_WRITE))
        die("split");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        kernel_function *kernel;
    } habits[] = {{"overwritten", overwritten},
                  {"one-in-eight", one_in_eight},
                  {"cached-runs", cached_runs},
                  {"mostly-huge", chase},
                  {"padded", padded},
                  {"join", join},
                  {"copy", copy},
                  {"copy-cost", copy},
                  {"thread-local", thread_local}};
    kernel_function *kernel = NULL;
    for (size_t i = 0; argc == 3 && i < sizeof(habits) / sizeof(*habits); i++)
        kernel = strcmp(argv[1], habits[i].name) ? kernel : habits[i].kernel;
    if (!kernel)
        return 2;

    other = memset(map_region(BLOCK, kernel == copy ? "thp" : "4k"), 0, BLOCK);
    uint64_t *words = map_region(REGION_BYTES, kernel == chase ? "thp" : "4k");
    for (size_t i = 0; i < REGION_WORDS; i++)
        words[i] = (uintptr_t)&words[SUCCESSOR(i)];
    if (!strcmp(argv[1], "copy-cost")) {
        print_copy_cost(words);
        return 0;
    }
    if (kernel == chase)
        split_one_block(words);
    for (size_t run = 0; kernel == cached_runs && run < 64; run++) {
        words[run * 4096] = (uintptr_t)&other[run * 7];
        for (size_t i = run * 7; i < run * 7 + 7; i++)
            other[i] = (uintptr_t)(i % 7 < 6 ? &other[i + 1] : &words[(run * 5 + 1) % 64 * 4096]);
    }
    struct phase phases[] = {
        {.name = "busy",
         .region = kernel == thread_local ? &counter : words,
         .kernel = kernel,
         .planned = strtod(argv[2], NULL) / 1000},
        {.name = "other", .region = other, .kernel = idle},
    };
    run_phases(phases, 2);
}
