// Reads random words of 256 MiB from malloc, so the C library chooses their page size.
//
//   heap_reads SECONDS
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum {
    WORDS = 32 << 20
};

int main(int argc, char **argv)
{
    volatile uint64_t *words = malloc(WORDS * sizeof(*words));
    if (argc != 2 || !words)
        return 2;
    for (size_t i = 0; i < WORDS; i += 512)
        words[i] = i;
    uint64_t key = 1, word = 0;
    for (clock_t end = clock() + strtod(argv[1], NULL) * CLOCKS_PER_SEC; clock() < end;)
        for (int i = 0; i < 20000; i++) {
            key = key * 6364136223846793005 + (word | 1);
            word = words[(key >> 32) % WORDS];
        }
    return word == 1;
}
