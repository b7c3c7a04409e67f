// verdicts KIND: programs that invite a wrong verdict. Each prints "ready" and runs until killed.
//   huge: random reads of huge pages
//   gathers: nearly all time in vector gathers from 4K pages, the rest on huge pages
//   pieces: half of the reads on huge pages, half in mappings of 256K
//   unwritten: random reads of memory that was never written
//   even: even reads of 4,000 mappings of one block each
#include "timed_regions.h"

#include <stdbool.h>

enum {
    PIECES = 512,
    PIECE_BYTES = 256 << 10,
    BLOCKS = 4000,
    BLOCK_BYTES = 2 << 20,
    USED_OF_BLOCK = 64 << 10
};

static uint64_t state;

static uint64_t *filled(size_t size, size_t used, const char *pages)
{
    return memset(map_region(size, pages), 1, used);
}

KERNEL static void read_among(uint64_t *const *regions, size_t count, size_t bytes, int steps)
{
    uint64_t own = state;
    while (steps--) {
        const uint64_t *region = regions[(own >> 16 & 0xffff) % count];
        own = NEXT_RANDOM(own) + 2 * (region[(own >> 32) & (bytes / 8 - 1)] == own);
    }
    state = own;
}

#ifdef __x86_64__
#include <immintrin.h>

KERNEL __attribute__((target("avx2"))) static void gather(const int *words)
{
    __m256i indexes = _mm256_setr_epi32(1, 2, 3, 4, 5, 6, 7, 8);
    static __m256i sum;
    for (int i = 0; i < STEPS; i++) {
        indexes = _mm256_add_epi32(_mm256_mullo_epi32(indexes, _mm256_set1_epi32(1664525)),
                                   _mm256_set1_epi32((int)state | 1));
        __m256i found =
            _mm256_i32gather_epi32(words, _mm256_srli_epi32(indexes, 31 - REGION_BITS), 4);
        sum = _mm256_add_epi32(sum, found);
    }
    state += (uint32_t)_mm256_extract_epi32(sum, 0);
}
#else
static void gather(const int *words)
{
    (void)words;
}
#endif

static uint64_t *piece(void)
{
    char *room = mmap(NULL, 2 * PIECE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED || mprotect(room, PIECE_BYTES, PROT_READ | PROT_WRITE))
        die("mmap");
    return memset(room, 1, PIECE_BYTES);
}

int main(int argc, char **argv)
{
    static uint64_t *many[BLOCKS];
    const char *kind = argc == 2 ? argv[1] : "";
    bool pieces = !strcmp(kind, "pieces"), even = !strcmp(kind, "even"),
         gathers = !strcmp(kind, "gathers"), unwritten = !strcmp(kind, "unwritten");
    uint64_t *huge = filled(REGION_BYTES, REGION_BYTES, "thp");
    uint64_t *small = filled(REGION_BYTES, gathers ? REGION_BYTES : 0, "4k");
    for (int i = 0; i < (pieces ? PIECES : even ? BLOCKS : 0); i++)
        many[i] = pieces ? piece() : filled(BLOCK_BYTES, USED_OF_BLOCK, "4k");
    puts("ready");
    fflush(stdout);
    for (;;) {
        if (gathers)
            gather((const int *)small);
        if (pieces)
            read_among(many, PIECES, PIECE_BYTES, STEPS);
        if (even)
            read_among(many, BLOCKS, USED_OF_BLOCK, STEPS);
        else
            read_among(unwritten ? &small : &huge, 1, REGION_BYTES, gathers ? STEPS / 32 : STEPS);
    }
}
