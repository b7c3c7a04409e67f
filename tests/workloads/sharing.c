// sharing HABIT
// Two threads, each on a CPU of its own, use memory until they are killed. It prints "ready".
//   neighbours: each adds to its own counter, and the two lie in one cache line.
//   same: both add to one counter.
//   padded: each adds to its own counter, in a line of its own.
//   reading: both read one line, which nobody writes.
//   relay: they take turns to add to every line of `baton`, so they need not run at once.
#include "touching.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

struct counters {
    _Alignas(128) volatile uint64_t hits;
    volatile uint64_t misses;
    _Alignas(128) volatile uint64_t far;
} counters;

_Alignas(4096) volatile uint64_t baton[256][8];

static sem_t turns[2];
static const char *habit;
static cpu_set_t allowed;

#define FOREVER(name, ...)                                     \
    __attribute__((noinline, noreturn)) static void name(void) \
    {                                                          \
        for (;;)                                               \
            __VA_ARGS__;                                       \
    }

FOREVER(add_hits, __sync_fetch_and_add(&counters.hits, 1))
FOREVER(add_misses, __sync_fetch_and_add(&counters.misses, 1))
FOREVER(add_far, __sync_fetch_and_add(&counters.far, 1))
FOREVER(read_both, (void)(counters.hits + counters.misses))

static void relay(bool is_second)
{
    while (!sem_wait(&turns[is_second])) {
        for (size_t line = 0; line < sizeof(baton) / sizeof(*baton); line++)
            baton[line][0]++;
        sem_post(&turns[!is_second]);
    }
}

static void *work(void *is_second)
{
    cpu_set_t own;
    CPU_ZERO(&own);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && found++ == !!is_second)
            CPU_SET(cpu, &own);
    check(!sched_setaffinity(0, sizeof(own), &own), "two CPUs");
    if (is_second)
        say("ready");
    while (!strcmp(habit, "relay"))
        relay(is_second);
    if (!strcmp(habit, "reading"))
        read_both();
    if (!is_second || !strcmp(habit, "same"))
        add_hits();
    (strcmp(habit, "padded") ? add_misses : add_far)();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    habit = argv[1];
    counters.hits = 1;
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    check(argc == 2 && !sched_getaffinity(0, sizeof(allowed), &allowed), "usage");
    check(!pthread_create(&thread, NULL, work, argv), "pthread_create");
    work(NULL);
}
