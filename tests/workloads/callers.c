// Stacks with known answers. usage: callers MODE SECONDS
//   shares   one leaf under two callers; prints each caller's share of the time
//   crossing the leaf under a library's callback, a signal handler and a thread; and the vDSO
//   deep     the leaf under more stack than a sample holds
//   secret   the leaf under a frame that holds what standard input says

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CALLED __attribute__((noinline))

enum {
    SLOTS = 8 << 20,
    READS = 20000
};

static uint64_t *table;
static volatile uint64_t total;
static double deadline;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

CALLED static uint64_t leaf(void)
{
    uint64_t state = total, sum = 0;
    // The length varies, so that no round of calls keeps step with the timer.
    for (uint64_t left = 1 + (total >> 32) % (2 * READS); left; left--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        sum += table[(state >> 32) % SLOTS];
    }
    return state + sum;
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
    total += leaf();
}

CALLED static void busy_caller(void)
{
    for (int i = 0; i < 3; i++)
        total += leaf();
}

CALLED static void calm_caller(void)
{
    inlined_step();
}

static void shares(void)
{
    double busy = 0, calm = 0;
    for (double start = now(); start < deadline;) {
        busy_caller();
        double middle = now();
        calm_caller();
        busy += middle - start;
        calm += (start = now()) - middle;
    }
    printf("%.2f\n", 100 * busy / (busy + calm));
}

static int compare(const void *left, const void *right)
{
    total += leaf();
    return memcmp(left, right, 1);
}

static void handler(int signal)
{
    total += leaf() + (unsigned)signal;
}

CALLED static void ask_the_clock(void)
{
    struct timespec time;
    for (int i = 0; i < 5000; i++)
        clock_gettime(CLOCK_MONOTONIC, &time);
}

static void *in_thread(void *unused)
{
    while (now() < deadline)
        total += leaf();
    return unused;
}

CALLED static void crossing(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    signal(SIGUSR1, handler);
    while (now() < deadline) {
        qsort((char[]){2, 1}, 2, 1, compare);
        raise(SIGUSR1);
        ask_the_clock();
    }
    pthread_join(thread, NULL);
}

CALLED static void under(size_t bytes)
{
    volatile char *room = __builtin_alloca(bytes);
    room[0] = 0;
    for (ssize_t got = 0, length = 1; length > 0 && bytes < 4096; got += length)
        length = read(STDIN_FILENO, (char *)room + got, bytes - (size_t)got);
    while (now() < deadline)
        total += leaf() + (uint64_t)room[0];
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    table = malloc(SLOTS * sizeof(*table));
    memset(table, 1, SLOTS * sizeof(*table));
    deadline = now() + strtod(argv[2], NULL);
    if (!strcmp(argv[1], "shares"))
        shares();
    else if (!strcmp(argv[1], "crossing"))
        crossing();
    else
        under(strcmp(argv[1], "deep") ? 256 : 1 << 20);
    return 0;
}
