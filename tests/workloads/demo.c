// The program that `./dev demo` profiles: a toy key-value store whose tables lie on different page
// sizes. It runs for about three seconds.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define MIB (1 << 20)
#define WORDS(array) (sizeof(array) / sizeof *(array))

_Alignas(2 * MIB) uint64_t hash_index[256 * MIB / 8];
_Alignas(2 * MIB) uint64_t row_cache[128 * MIB / 8];
_Alignas(2 * MIB) uint64_t session_table[64 * MIB / 8];
_Alignas(2 * MIB) uint64_t archive[64 * MIB / 8];

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void fill(uint64_t *table, size_t bytes, int advice)
{
    // A kernel without transparent huge pages refuses the advice, and the report shows that.
    (void)madvise(table, bytes, advice);
    memset(table, 1, bytes);
}

// Reads random words of a table, whose length is a power of two, for some CPU time.
static __attribute__((noinline)) uint64_t look_up(const uint64_t *table, size_t words,
                                                  double seconds)
{
    static uint64_t seed = 1;
    uint64_t key = seed, sum = 0;
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        for (int i = 0; i < 20000; i++) {
            key = key * 6364136223846793005 + (sum | 1);
            sum += table[(key >> 32) & (words - 1)];
        }
    }
    seed = key;
    return sum;
}

int main(void)
{
    fill(hash_index, sizeof hash_index, MADV_NOHUGEPAGE);
    fill(row_cache, sizeof row_cache, MADV_HUGEPAGE);
    fill(session_table, sizeof session_table, MADV_NOHUGEPAGE);
    fill(archive, sizeof archive, MADV_HUGEPAGE);

    volatile uint64_t checksum = 0;
    for (int round = 0; round < 10; round++) {
        checksum += look_up(hash_index, WORDS(hash_index), 0.15);
        checksum += look_up(row_cache, WORDS(row_cache), 0.075);
        checksum += look_up(session_table, WORDS(session_table), 0.025);
    }
    puts("demo: spent 60% of its look-ups' time in hash_index, 30% in row_cache, 10% in "
         "session_table");
    return checksum == 0;
}
