// Accesses in known proportions, for sources that sample accesses and not time. It prints "ready"
// and its regions' addresses, and then runs until it is killed, or for a count.
//   mix            loads 4:3:2:1 and stores 1:2:3:4 on base pages, THP, 2M and 1G hugetlb: for each
//                  line of input so many millions, and then an empty line on standard error
//   two [READS]    the main thread reads base pages, and a second one THP
//   calls          `first` is read under main;via_first;get_first, `second` under
//                  main;via_second;middle;get_second, and `third` and `fourth` by one function
//                  for two callers
//   brief READS    the main thread reads base pages, and a new thread then reads THP as often
//   kernel         has the kernel fill base pages
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, used)) static
// Keeps the compiler from making the call before it a jump.
#define STAY() __asm__ volatile("")

enum {
    MIB = 1 << 20,
    REGION = 32 * MIB,
    WORDS = REGION / sizeof(long),
    // Far enough apart to be on other pages, and to share no cache set.
    STRIDE = (MIB + 4096 + 64) / sizeof(long),
    BURST = 16,
};

static volatile long *base, *thp, *hugetlb, *gigantic;
static long reads;

static volatile long *map_region(size_t size, int flags, int advice)
{
    size_t alignment = flags ? size : 2 * MIB;
    char *room = mmap(NULL, size + 2 * alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = room + alignment - (uintptr_t)room % alignment;
    if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | flags,
             -1, 0) == MAP_FAILED) {
        perror("mmap");
        exit(1);
    }
    madvise(start, size, advice);
    for (size_t i = 0; i < REGION; i += 4096)
        start[i] = 1;
    return (volatile long *)start;
}

static inline uint64_t next(uint64_t seed)
{
    return seed * UINT64_C(6364136223846793005) + 1;
}

static inline size_t place(uint64_t seed)
{
    return (seed >> 40) % (WORDS / 2);
}

// Most instructions are accesses, so that IBS wastes few samples. The compiler would work out each
// address apart if it knew how `at` came about.
#define EACH(access)                                                      \
    do {                                                                  \
        __asm__("" : "+r"(at));                                           \
        _Pragma("GCC unroll 16") for (int i = 0; i < BURST; i++)(access); \
    } while (0)

// The order is random, so that no period keeps step with it.
OWN_FRAME void mix(long bursts)
{
    volatile long *const one = base, *const two = thp, *const three = hugetlb,
                         *const four = gigantic;
    for (uint64_t seed = 1; bursts--;) {
        seed = next(seed);
        size_t tenth = (seed >> 24 & 0xffff) * 10 >> 16, offset = place(seed);
        if (seed >> 23 & 1) {
            volatile long *at = (tenth < 4   ? one
                                 : tenth < 7 ? two
                                 : tenth < 9 ? three
                                             : four) +
                                offset;
            EACH((void)at[i * STRIDE]);
        } else {
            volatile long *at = (tenth < 4   ? four
                                 : tenth < 7 ? three
                                 : tenth < 9 ? two
                                             : one) +
                                offset;
            EACH(at[i * STRIDE] = 1);
        }
    }
}

static int serve_mixes(void)
{
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        mix(strtol(line, NULL, 10) * 1000000 / BURST);
        if (write(STDERR_FILENO, "\n", 1) != 1)
            return 1;
    }
    return 0;
}

OWN_FRAME void *read_region(void *region)
{
    static uint64_t last_seed;
    uint64_t seed = last_seed;
    for (long left = reads < 0 ? -1 : reads / BURST; left; left--) {
        volatile long *at = (volatile long *)region + place(seed = next(seed));
        EACH((void)at[i * STRIDE]);
    }
    last_seed = seed;
    return NULL;
}

long first[WORDS], second[WORDS], third[WORDS], fourth[WORDS];

OWN_FRAME uint64_t stir(uint64_t seed)
{
    volatile uint64_t locals[5];
    locals[seed % 4] = seed;
    return next(locals[seed % 4]);
}

OWN_FRAME uint64_t get_first(uint64_t seed)
{
    return seed + ((volatile long *)first)[place(seed)];
}

OWN_FRAME uint64_t get_second(uint64_t seed)
{
    return seed + ((volatile long *)second)[place(seed)];
}

OWN_FRAME uint64_t get_any(const volatile long *region, uint64_t seed)
{
    return seed + region[place(seed)];
}

#define CALLER(name, call)                 \
    OWN_FRAME uint64_t name(uint64_t seed) \
    {                                      \
        seed = stir(call);                 \
        STAY();                            \
        return seed;                       \
    }

CALLER(via_first, get_first(seed))
CALLER(middle, get_second(seed))
CALLER(via_second, middle(seed))
CALLER(via_third, get_any(third, seed))
CALLER(via_fourth, get_any(fourth, seed))

static void say_ready(void)
{
    printf("ready base=%p thp=%p\n", (void *)base, (void *)thp);
    (void)fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : -1;
    if (!strcmp(mode, "calls")) {
        for (size_t i = 0; i < WORDS / 2; i += 512)
            first[i] = second[i] = third[i] = fourth[i] = 1;
        say_ready();
        for (uint64_t seed = 1;;)
            seed = via_fourth(via_third(via_second(via_first(seed))));
    }
    base = map_region(REGION, 0, MADV_NORMAL);
    thp = map_region(REGION, 0, MADV_HUGEPAGE);
    if (!strcmp(mode, "mix")) {
        hugetlb = map_region(REGION, MAP_HUGETLB | 21 << MAP_HUGE_SHIFT, MADV_NORMAL);
        gigantic = map_region(1024L * MIB, MAP_HUGETLB | 30 << MAP_HUGE_SHIFT, MADV_NORMAL);
        say_ready();
        return serve_mixes();
    }
    pthread_t thread;
    reads = count;
    if (!strcmp(mode, "two")) {
        pthread_create(&thread, NULL, read_region, (void *)thp);
        say_ready();
        read_region((void *)base);
        return pthread_join(thread, NULL);
    }
    say_ready();
    while (!strcmp(mode, "brief")) {
        read_region((void *)base);
        pthread_create(&thread, NULL, read_region, (void *)thp);
        pthread_join(thread, NULL);
    }
    for (int zeros = open("/dev/zero", O_RDONLY); !strcmp(mode, "kernel");)
        if (read(zeros, (void *)base, REGION) < 0)
            return 1;
    return 2;
}
