// requests switching|threads
// A server and its one client, on one CPU. It prints the server's pid. For each number on standard
// input, the client then sends requests for that many seconds, and prints how many it had answered
// each second and their 99th-percentile latency in seconds.
//   switching: one thread serves requests of about 2 us.
//   threads: each request, of about 100 us, gets a new thread.
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    TABLE_BITS = 26,
    MOST_REQUESTS = 1 << 23
};

static volatile uint8_t *table;
static unsigned reads;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *handle(void *unused)
{
    static uint64_t key;
    for (unsigned i = 0; i < reads; i++)
        key = key * 6364136223846793005U + table[key >> (64 - TABLE_BITS)];
    return unused;
}

static void serve(int from, int to, bool with_threads)
{
    table = memset(malloc(1 << TABLE_BITS), 1, 1 << TABLE_BITS);
    reads = with_threads ? 800 : 16;
    for (char byte = 0; write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1;) {
        pthread_t thread;
        if (!with_threads)
            handle(NULL);
        else if (pthread_create(&thread, NULL, handle, NULL) || pthread_join(thread, NULL))
            errx(1, "cannot start a thread");
    }
}

static int by_value(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void send_requests(int to, int from, double seconds)
{
    static float latencies[MOST_REQUESTS];
    size_t count = 0;
    double start = now(), last = start;
    for (char byte = 0; last < start + seconds && count < MOST_REQUESTS; count++) {
        if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
            errx(1, "the server has gone");
        double sent = last;
        last = now();
        latencies[count] = (float)(last - sent);
    }
    qsort(latencies, count, sizeof(*latencies), by_value);
    printf("%f %g\n", (double)count / (last - start), (double)latencies[count * 99 / 100]);
}

int main(int argc, char **argv)
{
    int requests[2], replies[2];
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    if (argc != 2 || pipe(requests) || pipe(replies) || sched_setaffinity(0, sizeof(one), &one))
        errx(2, "usage: requests switching|threads");
    pid_t server = fork();
    close(requests[!server]);
    close(replies[!!server]);
    if (!server) {
        serve(requests[0], replies[1], !strcmp(argv[1], "threads"));
        return 0;
    }
    char line[32];
    if (read(replies[0], line, 1) != 1)
        errx(1, "the server did not start");
    printf("%d\n", server);
    while (!fflush(stdout) && fgets(line, sizeof(line), stdin))
        send_requests(requests[1], replies[0], strtod(line, NULL));
    return 0;
}
