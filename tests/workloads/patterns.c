// patterns PATTERN:PAGES:MILLISECONDS...
// Runs each access pattern on a region of its own. See timed_regions.h for the protocol.
#include "timed_regions.h"

KERNEL static uint64_t chase_pointers(uint64_t *words, uint64_t state)
{
    void **link = (void **)words + state;
    for (int i = 0; i < STEPS; i++)
        link = *link;
    return (uint64_t)(link - (void **)words);
}

KERNEL static uint64_t chase_indices(uint64_t *words, uint64_t index)
{
    for (int i = 0; i < STEPS; i++)
        index = words[index];
    return index;
}

KERNEL static uint64_t read_randomly(uint64_t *words, uint64_t state)
{
    uint64_t sum = 0;
    for (int i = 0; i < 4 * STEPS; i++) {
        state = NEXT_RANDOM(state);
        sum += words[RANDOM_INDEX(state)];
    }
    return state + sum;
}

KERNEL static uint64_t store_randomly(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < 4 * STEPS; i++) {
        state = NEXT_RANDOM(state);
        words[RANDOM_INDEX(state)] = state;
    }
    return state;
}

// Zen 5 can wait for a full store queue a few instructions early, where the timer sees no access.
// In a run of stores, that place is beside another store.
KERNEL static uint64_t store_in_runs(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS / 4; i++) {
        state = NEXT_RANDOM(state);
        volatile uint64_t *word = words + RANDOM_INDEX(state) / 16;
#pragma GCC unroll 16
        for (size_t j = 0; j < 16; j++)
            word[j * (REGION_WORDS / 16)] = state;
    }
    return state;
}

KERNEL static uint64_t update_randomly(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < 4 * STEPS; i++) {
        state = NEXT_RANDOM(state);
        words[RANDOM_INDEX(state)] += state;
    }
    return state;
}

// It reads a part of every second cache line. Reading all of them, a fast core waits for nothing.
KERNEL static uint64_t stream(uint64_t *words, uint64_t sum)
{
    for (size_t i = 0; i < REGION_WORDS; i += 16)
        for (size_t j = 0; j < 2; j++)
            sum += words[i + j];
    return sum;
}

KERNEL static uint64_t search(uint64_t *words, uint64_t state)
{
    for (int i = 0; i < STEPS / 8; i++) {
        state = NEXT_RANDOM(state);
        uint64_t wanted = RANDOM_INDEX(state);
        size_t low = 0, high = REGION_WORDS;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (words[middle] < wanted)
                low = middle + 1;
            else
                high = middle;
        }
        state += low;
    }
    return state;
}

KERNEL static uint64_t copy(uint64_t *words, uint64_t state)
{
    memcpy(words + REGION_WORDS / 2, words, REGION_BYTES / 2);
    return state;
}

// Touches no memory once optimised.
KERNEL static uint64_t calculate(uint64_t *words, uint64_t state)
{
    (void)words;
    for (int i = 0; i < 64 * STEPS; i++)
        state = NEXT_RANDOM(state ^ state >> 29);
    return state;
}

static const struct pattern {
    const char *name;
    kernel_function *kernel;
} patterns[] = {
    {"pointers", chase_pointers}, {"indices", chase_indices},
    {"reads", read_randomly},     {"stores", store_randomly},
    {"updates", update_randomly}, {"stream", stream},
    {"search", search},           {"memcpy", copy},
    {"arithmetic", calculate},    {"store-runs", store_in_runs},
};

static void fill(uint64_t *words, kernel_function *kernel)
{
    for (size_t i = 0; i < REGION_WORDS && kernel != calculate; i++)
        words[i] = kernel == chase_pointers  ? (uintptr_t)&words[SUCCESSOR(i)]
                   : kernel == chase_indices ? SUCCESSOR(i)
                                             : i;
}

static struct phase prepare(const char *argument)
{
    char name[16], pages[8], milliseconds[8];
    int fields = sscanf(argument, "%15[^:]:%7[^:]:%7s", name, pages, milliseconds);
    for (size_t i = 0; fields == 3 && i < sizeof(patterns) / sizeof(patterns[0]); i++) {
        if (strcmp(name, patterns[i].name) != 0)
            continue;
        struct phase phase = {.name = argument,
                              .region = map_region(REGION_BYTES, pages),
                              .kernel = patterns[i].kernel,
                              .planned = strtod(milliseconds, NULL) / 1000};
        fill(phase.region, phase.kernel);
        return phase;
    }
    fprintf(stderr, "not a PATTERN:PAGES:MILLISECONDS: %s\n", argument);
    exit(2);
}

int main(int argc, char **argv)
{
    struct phase phases[16];
    size_t count = 0;
    for (int i = 1; i < argc && count < sizeof(phases) / sizeof(phases[0]); i++)
        phases[count++] = prepare(argv[i]);
    run_phases(phases, count);
}
