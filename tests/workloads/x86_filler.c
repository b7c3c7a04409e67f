// x86_filler MILLISECONDS
// Fills one region with `rep stosb` over and over, the one access that emulators also interrupt.
// Prints the region as START-END, and the instruction's address.
#include "timed_regions.h"

enum {
    FILLED_BYTES = 4 << 20
};

static void *instruction;

KERNEL static uint64_t fill(uint64_t *words, uint64_t state)
{
    size_t count = FILLED_BYTES;
    __asm__ volatile("lea 1f(%%rip), %0\n"
                     "1: rep stosb"
                     : "=&r"(instruction), "+D"(words), "+c"(count)
                     : "a"(state)
                     : "memory");
    return state + 1;
}

int main(int argc, char **argv)
{
    struct phase phase = {.region = map_region(FILLED_BYTES, "4k"),
                          .kernel = fill,
                          .planned = argc > 1 ? strtod(argv[1], NULL) / 1000 : 1};
    run_phase(&phase);
    printf("%p-%p %p\n", (void *)phase.region, (void *)((char *)phase.region + FILLED_BYTES),
           instruction);
    return 0;
}
