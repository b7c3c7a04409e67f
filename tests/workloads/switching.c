// switching HABIT...
// A server that is switched out after every request of a few microseconds. It names its regions,
// prints "ready" and serves until it is killed. Its requests read the region `usual`.
//   periodic: for 30 ms of every 100 they read `other` instead.
//   crowded: 400 more threads sleep.
//   helped: one more thread reads `other` and never sleeps.
// A signal changes it:
//   SIGUSR1: the requests end, and the server reads `other` without a pause.
//   SIGUSR2: it execs itself, and forks a child that does the same. Both then read in `late_work`.
#include "timed_regions.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>

static uint64_t *usual, *other;
static int requests[2], replies[2];
static volatile sig_atomic_t last_signal;

static inline uint64_t read_words(volatile uint64_t *words, uint64_t state, int count)
{
    for (int i = 0; i < count; i++)
        state = NEXT_RANDOM(state) + (words[RANDOM_INDEX(state)] & 2);
    return state;
}

KERNEL static void *never_sleep(void *unused)
{
    for (uint64_t state = 1;;)
        state = read_words(other, state, STEPS);
    return unused;
}

KERNEL static uint64_t late_work(uint64_t state)
{
    return read_words(other, state, 40);
}

static void *sleep_on(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *client(void *unused)
{
    for (char byte = 0; write(requests[1], &byte, 1) == 1 && read(replies[0], &byte, 1) == 1;)
        continue;
    return unused;
}

static void spawn(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL))
        die("pthread_create");
}

static void note_signal(int number)
{
    last_signal = number;
}

static bool has(char **words, const char *habit)
{
    while (*++words)
        if (!strcmp(*words, habit))
            return true;
    return false;
}

static uint64_t *named_region(const char *name)
{
    uint64_t *region = memset(map_region(REGION_BYTES, "4k"), 1, REGION_BYTES);
    printf("%s %p %p\n", name, (void *)region, (void *)(region + REGION_WORDS));
    return region;
}

static bool is_other_phase(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_nsec / 1000000 % 100 < 30;
}

int main(int argc, char **argv)
{
    (void)argc;
    bool is_periodic = has(argv, "periodic"), is_late = has(argv, "late");
    if (has(argv, "child"))
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    usual = named_region("usual");
    other = named_region("other");
    if (pipe2(requests, O_CLOEXEC) || pipe2(replies, O_CLOEXEC))
        die("pipe");
    (void)signal(SIGUSR1, note_signal);
    (void)signal(SIGUSR2, note_signal);
    for (int i = 0; i < 400 && has(argv, "crowded"); i++)
        spawn(sleep_on);
    if (has(argv, "helped"))
        spawn(never_sleep);
    spawn(client);
    if (is_late && !has(argv, "child") && !fork())
        execl("/proc/self/exe", argv[0], "late", "child", NULL);
    puts("ready");
    fflush(stdout);

    char byte = 0;
    for (uint64_t state = 1; !last_signal && read(requests[0], &byte, 1) == 1;) {
        state = is_late ? late_work(state)
                        : read_words(is_periodic && is_other_phase() ? other : usual, state, 40);
        if (write(replies[1], &byte, 1) != 1)
            die("write");
    }
    if (last_signal == SIGUSR2)
        execl("/proc/self/exe", argv[0], "late", NULL);
    never_sleep(NULL);
}
