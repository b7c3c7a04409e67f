// counted [-m MIB] [-a STEPS] [-s SECONDS] [-k KIND] [-n BATCHES] FILE
// Updates random words, one after the other, and keeps its count of batches in FILE.
//   -a: steps of arithmetic after each update
//   -s: it writes the count only this often
//   -k: huge, locked, forked (shared with a child), holes (every fourth page is never touched),
//       malloc, shared, chain (it only follows pointers), or spinner (beside a thread that spins)
//   -n: it ends after so many batches
// It prints "ready". At SIGTERM it prints "intact" if the words add up to the number of updates.
#include "timed_regions.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    BATCH = 2000,
    PAGE_WORDS = 512
};

static volatile sig_atomic_t ended;

static void end(int signal)
{
    ended = signal;
}

KERNEL static uint64_t run_batch(uint64_t *words, uint64_t count, bool holes, long steps,
                                 uint64_t state)
{
    for (int i = 0; i < BATCH; i++) {
        uint64_t index = (state >> 32) * count >> 32;
        index |= holes && !(index / PAGE_WORDS % 4) ? PAGE_WORDS : 0;
        state = NEXT_RANDOM(state) + (++words[index] == 0);
        for (long step = 0; step < steps; step++)
            state = NEXT_RANDOM(state) ^ state >> 29;
    }
    return state;
}

KERNEL static uint64_t follow(const uint64_t *words, uint64_t index)
{
    for (int i = 0; i < 10 * BATCH; i++)
        index = words[index];
    return index;
}

static uint64_t *prepare(size_t size, const char *kind)
{
    bool from_malloc = !strcmp(kind, "malloc"), holes = !strcmp(kind, "holes");
    uint64_t *words = from_malloc ? malloc(size) : map_region(size, "thp");
    if (!from_malloc && strcmp(kind, "huge") != 0) {
        int sharing = strcmp(kind, "shared") ? MAP_PRIVATE : MAP_SHARED;
        // Where every mapping gets huge pages, this one must start without, yet may be collapsed.
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        if (mmap(words, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            MAP_FAILED)
            die("mmap");
    }
    for (size_t i = 0; words && i < size / 8; i++)
        if (i / PAGE_WORDS % 4 || !holes)
            words[i] = NEXT_RANDOM(i) % (size / 8);
    if (!from_malloc)
        prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    if (!words || (!strcmp(kind, "locked") && mlock(words, size)))
        die(kind);
    return words;
}

static void share_with_child(void)
{
    if (fork())
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    for (;;)
        pause();
}

// For a trial to count: the first is called seldom, and the second all the time.
KERNEL static void milestone(void)
{
    __asm__ volatile("nop");
}

KERNEL static bool has_ended(void)
{
    return ended;
}

static void *spin(void *nothing)
{
    while (!has_ended())
        continue;
    return nothing;
}

static uint64_t sum_of(const uint64_t *words, size_t count, bool holes)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += !holes || i / PAGE_WORDS % 4 ? words[i] : 0;
    return sum;
}

int main(int argc, char **argv)
{
    size_t size = 128 << 20;
    long steps = 0, most = -1;
    double interval = 0, written = 0;
    const char *kind = "";
    for (int option; (option = getopt(argc, argv, "m:a:s:k:n:")) > 0;) {
        size = option == 'm' ? strtoul(optarg, NULL, 10) << 20 : size;
        steps = option == 'a' ? strtol(optarg, NULL, 10) : steps;
        most = option == 'n' ? strtol(optarg, NULL, 10) : most;
        interval = option == 's' ? strtod(optarg, NULL) : interval;
        kind = option == 'k' ? optarg : kind;
    }
    int file = optind < argc ? open(argv[optind], O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        die("FILE");
    bool holes = !strcmp(kind, "holes"), forked = !strcmp(kind, "forked");
    bool only_reads = forked || !strcmp(kind, "chain"); // a write would end the sharing
    uint64_t *words = prepare(size, kind), sum = sum_of(words, size / 8, holes), state = 1;
    if (forked)
        share_with_child();
    if (!strcmp(kind, "spinner") && pthread_create(&(pthread_t){0}, NULL, spin, NULL))
        die(kind);
    (void)signal(SIGTERM, end);
    puts("ready");
    fflush(stdout);

    long batches = 0;
    for (; !ended && batches != most; batches++) {
        state = only_reads ? follow(words, state) : run_batch(words, size / 8, holes, steps, state);
        if (batches % 16 == 0)
            milestone();
        double now = thread_seconds();
        if (now < written + interval)
            continue;
        written = now;
        char text[32];
        int length = snprintf(text, sizeof(text), "%15ld\n", batches);
        if (pwrite(file, text, (size_t)length, 0) != length)
            die("write");
    }
    puts(sum_of(words, size / 8, holes) == sum + (only_reads ? 0 : (uint64_t)batches * BATCH)
             ? "intact"
             : "damaged");
    return 0;
}
