// The program that the benchmarks profile. For each number on standard input it does that many
// units of work, in the thread whose id follows if one does, and prints the seconds. Serving every
// round from one process keeps the layout of its memory, a large source of noise, the same for the
// profilers being compared.
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define REGION_BYTES (1ul << 30)
#define READS_PER_UNIT 100000
#define SHORT_PASS_BYTES (32ul << 20)
#define MOST_WORKERS 5

static char *region;
static size_t page_size, page_count;
static uint32_t *page_order;
static uint64_t random_state = 1;

static uint64_t next_random(void)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return random_state >> 32;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static char *map_base_pages(size_t bytes)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    (void)madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

static void touch(char *memory, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += page_size)
        memory[offset] = 1;
}

// One fault on every page of the region. Each pass in random order takes a new order, or a
// compressor could learn it.
static void fault_pass(bool shuffled)
{
    for (size_t i = 0; i < page_count; i++) {
        size_t pick = shuffled ? i + next_random() % (page_count - i) : i;
        uint32_t page = page_order[pick];
        page_order[pick] = page_order[i];
        page_order[i] = page;
        region[page * page_size] = 1;
    }
    if (madvise(region, REGION_BYTES, MADV_DONTNEED))
        err(1, "madvise");
}

static void short_fault_pass(void)
{
    touch(region, SHORT_PASS_BYTES);
    if (madvise(region, SHORT_PASS_BYTES, MADV_DONTNEED))
        err(1, "madvise");
}

// Each read waits for the one before.
static void read_pass(void)
{
    for (int i = 0; i < READS_PER_UNIT; i++)
        random_state += ((volatile char *)region)[next_random() % REGION_BYTES];
}

// The same, with a load that overwrites its address.
static void overwriting_pass(void)
{
    for (int i = 0; i < READS_PER_UNIT; i++) {
        uint64_t value = (uintptr_t)region + next_random() % REGION_BYTES;
#ifdef __x86_64__
        __asm__ volatile("movzbq (%0), %0" : "+r"(value));
#endif
        random_state += value;
    }
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void add_threads(size_t count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, &attributes, idle, NULL))
            errx(1, "cannot start thread %zu", i);
    }
}

static void *nothing(void *unused)
{
    return unused;
}

static void thread_pass(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL))
        errx(1, "cannot start a thread");
}

// Maps, touches and drops a shared buffer.
static void churn_pass(void)
{
    int fd = memfd_create("buffer", 0);
    char *buffer = ftruncate(fd, (off_t)page_size)
                       ? MAP_FAILED
                       : mmap(NULL, page_size, PROT_WRITE, MAP_SHARED, fd, 0);
    if (buffer == MAP_FAILED)
        err(1, "cannot map a buffer");
    *buffer = 1;
    munmap(buffer, page_size);
    close(fd);
}

static void ordered_pass(void)
{
    fault_pass(false);
}

static void random_pass(void)
{
    fault_pass(true);
}

static const struct work {
    const char *name;
    void (*pass)(void);
} works[] = {{"ordered", ordered_pass},
             {"random", random_pass},
             {"faults", short_fault_pass},
             {"reads", read_pass},
             {"overwrites", overwriting_pass},
             {"exits", thread_pass},
             {"churn", churn_pass},
             {NULL, NULL}};

static const struct work *work = works;
static long units;

static void do_work(void)
{
    double began = now();
    for (long left = units; left > 0; left--)
        work->pass();
    printf("%.6f\n", now() - began);
}

static struct worker {
    _Atomic pid_t tid;
    sem_t turn;
} workers[MOST_WORKERS];

static void *serve(void *argument)
{
    struct worker *worker = argument;
    worker->tid = gettid();
    while (sem_wait(&worker->turn) == 0)
        do_work();
    return NULL;
}

static void add_workers(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        if (i >= MOST_WORKERS || sem_init(&workers[i].turn, 0, 0) ||
            pthread_create(&thread, NULL, serve, &workers[i]))
            errx(1, "cannot start worker %zu", i);
    }
}

// Neighbours differ in their protection, so that the kernel cannot merge them.
static void add_mappings(size_t count)
{
    char *memory = map_base_pages(count * page_size);
    touch(memory, count * page_size);
    for (size_t i = 0; i < count; i += 2)
        if (mprotect(memory + i * page_size, page_size, PROT_READ))
            err(1, "mprotect");
}

static void add_ballast(const char *kind, size_t amount)
{
    if (strcmp(kind, "threads") == 0)
        add_threads(amount);
    else if (strcmp(kind, "workers") == 0)
        add_workers(amount);
    else if (strcmp(kind, "mappings") == 0)
        add_mappings(amount);
    else if (strcmp(kind, "gibibytes") == 0)
        touch(map_base_pages(amount << 30), amount << 30);
    else
        errx(2, "unknown ballast %s", kind);
}

int main(int argc, char **argv)
{
    while (argc > 1 && work->name && strcmp(argv[1], work->name) != 0)
        work++;
    if ((argc != 2 && argc != 4) || !work->name)
        errx(2, "usage: subject WORK [threads|workers|mappings|gibibytes N]");

    page_size = (size_t)sysconf(_SC_PAGESIZE);
    page_count = REGION_BYTES / page_size;
    region = map_base_pages(REGION_BYTES);
    page_order = (uint32_t *)map_base_pages(page_count * sizeof *page_order);
    for (size_t i = 0; i < page_count; i++)
        page_order[i] = (uint32_t)i;
    if (work->pass == read_pass || work->pass == overwriting_pass)
        touch(region, REGION_BYTES);
    if (argc == 4)
        add_ballast(argv[2], strtoul(argv[3], NULL, 10));

    setlinebuf(stdout);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        char *rest = NULL;
        units = strtol(line, &rest, 10);
        long tid = strtol(rest, NULL, 10);
        if (!tid)
            do_work();
        for (size_t i = 0; tid && i < MOST_WORKERS; i++)
            if (workers[i].tid == tid)
                sem_post(&workers[i].turn);
    }
    return 0;
}
