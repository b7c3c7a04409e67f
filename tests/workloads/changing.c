// changing requests|long-requests|batched-requests|swap|refault|once SECONDS
// Programs whose threads or pages do not last. Each prints "ready", and runs for that long.
//   requests: a thread of 400 us for each request reads 4K pages, and the main one then reads
//     huge pages for 50 us. At the end it prints "huge PERCENT", the main thread's share of that
//     time.
//   long-requests: the same, with threads of 850 us.
//   batched-requests: the main thread reads for 10 ms after every 100 requests.
//   swap, refault: every load is on a 4K page and every store on a huge one, at the same addresses.
//   once: reads 4K pages for half a second, and then huge pages at the same addresses.
#include "timed_regions.h"

#include <pthread.h>
#include <stdbool.h>

// Accesses between two looks at the clock. More would lengthen a short phase while it is sampled.
enum {
    BATCH = 64
};

static uint64_t *small, *huge, state;
static double on_small, request_seconds;

static double wall_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Requests go by their thread's own time. By the wall clock, a burst that takes the CPU to begin
// would use up a request, and so nearly always begin at the end of one.
static double (*phase_clock)(void) = wall_seconds;

KERNEL static double touch_for(volatile uint64_t *words, double seconds, bool stores)
{
    double start = thread_seconds();
    uint64_t own = state;
    for (double until = phase_clock() + seconds; phase_clock() < until;) {
        for (int i = 0; i < BATCH && stores; i++)
            words[RANDOM_INDEX(own = NEXT_RANDOM(own))] = 1;
        for (int i = 0; i < BATCH && !stores; i++)
            own = NEXT_RANDOM(own) + (words[RANDOM_INDEX(own)] & 2);
    }
    state = own;
    return thread_seconds() - start;
}

static void *request(void *unused)
{
    on_small += touch_for(small, request_seconds, false);
    return unused;
}

static double serve_requests(bool in_batches)
{
    for (int i = 0; i < (in_batches ? 100 : 1); i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, request, NULL);
        pthread_join(thread, NULL);
    }
    return touch_for(huge, in_batches ? 0.01 : 50e-6, false);
}

static void move(void *from, void *to)
{
    if (mremap(from, REGION_BYTES, REGION_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, to) != to)
        die("mremap");
}

static void swap(void *spare)
{
    touch_for(small, 0.05, false);
    touch_for(huge, 0.05, true);
    move(small, spare);
    move(huge, small);
    move(spare, huge);
    uint64_t *was_small = small;
    small = huge;
    huge = was_small;
}

static void renew(bool as_huge)
{
    madvise(small, REGION_BYTES, MADV_DONTNEED);
    madvise(small, REGION_BYTES, as_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    if (madvise(small, REGION_BYTES, MADV_POPULATE_WRITE))
        die("MADV_POPULATE_WRITE");
    // A block faults in on base pages if its empty page table was busy, and so was not freed.
    if (as_huge)
        madvise(small, REGION_BYTES, 25); // MADV_COLLAPSE
}

static void refault(void)
{
    for (int stores = 0; stores < 2; stores++) {
        renew(stores);
        touch_for(small, 0.05, stores);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    small = memset(map_region(REGION_BYTES, "4k"), 1, REGION_BYTES);
    huge = memset(map_region(REGION_BYTES, "thp"), 1, REGION_BYTES);
    void *spare = map_region(REGION_BYTES, "4k");
    puts("ready");
    fflush(stdout);
    if (!strcmp(argv[1], "once")) {
        touch_for(small, 0.5, false);
        renew(true);
        touch_for(small, strtod(argv[2], NULL), false);
        return 0;
    }
    bool serves = strstr(argv[1], "requests");
    if (serves)
        phase_clock = thread_seconds;
    request_seconds = strstr(argv[1], "long") ? 850e-6 : 400e-6;
    // A change before the recorder's first look at a page cannot be known.
    for (int i = 0; i < 3 && !serves; i++) {
        touch_for(small, 0.05, false);
        touch_for(huge, 0.05, true);
    }
    double on_huge = 0;
    for (double until = wall_seconds() + strtod(argv[2], NULL); wall_seconds() < until;) {
        if (serves)
            on_huge += serve_requests(strstr(argv[1], "batched"));
        else if (!strcmp(argv[1], "swap"))
            swap(spare);
        else
            refault();
    }
    if (on_huge > 0)
        printf("huge %.1f\n", 100 * on_huge / (on_huge + on_small));
    return 0;
}
